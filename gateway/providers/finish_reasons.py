"""The finish reasons of every provider, and what each one means. A reason that is not listed fails the reply."""

from functools import cache

from gateway.core.delta import FinishReason
from gateway.core.profile import ProviderKind

_NAMES = {
    FinishReason.STOP: {
        ProviderKind.GIGACHAT: ("stop", "function_call"),
        ProviderKind.OPENAI_COMPATIBLE: (
            *("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call"),
        ),
        ProviderKind.ANTHROPIC: ("end_turn", "tool_use", "stop_sequence"),
        ProviderKind.GEMINI: ("STOP",),
    },
    FinishReason.LENGTH: {
        ProviderKind.GIGACHAT: ("length",),
        ProviderKind.OPENAI_COMPATIBLE: ("length", "model_length", "max_tokens"),
        ProviderKind.OPENAI_RESPONSES: (
            *("max_output_tokens", "max_tokens", "max_messages", "steered", "reasoning_deadline_exceeded"),
        ),
        ProviderKind.ANTHROPIC: ("max_tokens", "model_context_window_exceeded"),
        ProviderKind.GEMINI: ("MAX_TOKENS", "CONTINUATION"),
    },
    FinishReason.FILTER: {
        ProviderKind.GIGACHAT: (
            *("blacklist", "request_blacklist", "request_whitelist", "request_filter", "response_blacklist"),
        ),
        ProviderKind.OPENAI_COMPATIBLE: ("content_filter",),
        ProviderKind.OPENAI_RESPONSES: ("content_filter",),
        ProviderKind.ANTHROPIC: ("refusal",),
        ProviderKind.GEMINI: (
            *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
            *("ESCALATION", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
        ),
    },
}

# The names of other vendors, which a server that relays their models may pass on.
_OTHER_NAMES = {
    FinishReason.STOP: (
        *("end", "complete", "completed", "finished", "normal", "end_of_turn", "stop_word", "eos_reached"),
        *("tool_call", "function_calls", "finish_reason_stop"),
    ),
    FinishReason.LENGTH: (
        *("max_length", "max_new_tokens", "max_completion_tokens", "max_tokens_reached", "token_limit"),
        *("length_limit", "context_length", "error_limit", "finish_reason_max_tokens"),
    ),
    FinishReason.FILTER: (
        *("sensitive", "content_filtered", "guardrail_intervened", "error_toxic", "blocked", "moderation"),
        "jailbreak",
    ),
}

# The tables below are in lower case.
ANY_VENDOR = {
    name.lower(): reason
    for reason, by_provider in _NAMES.items()
    for names in (*by_provider.values(), _OTHER_NAMES[reason])
    for name in names
}
TOOL_CALL_REASONS = ("tool_calls", "tool_call", "tool_use", "function_call", "function_calls")
MALFORMED_CALL_REASONS = ("malformed_function_call", "malformed_tool_use")
FAILURE_REASONS = ("error", "abort", "network_error", "insufficient_system_resource")
NOT_FINISHED = ("null", "none")  # Some servers write this text in place of JSON's null.


@cache
def finish_reasons_of(kind: ProviderKind) -> dict[str, FinishReason]:
    return {name: reason for reason, names in _NAMES.items() for name in names.get(kind, ())}
