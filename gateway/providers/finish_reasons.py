"""The finish reasons of every provider, and what each one means. A reason that is not listed fails the reply."""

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
        ProviderKind.OPENAI_RESPONSES: ("max_output_tokens", "max_tokens"),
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


def finish_reasons_of(kind: ProviderKind) -> dict[str, FinishReason]:
    return {name: reason for reason, names in _NAMES.items() for name in names.get(kind, ())}
