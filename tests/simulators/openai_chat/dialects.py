"""How the servers differ, where the difference is data."""

from dataclasses import dataclass, field

from ..openai_platform import FAMILY

_TOO_LONG = "This model's maximum context length is {window} tokens. However, you requested {tokens} tokens."


@dataclass(frozen=True)
class Dialect:
    models: tuple
    family: str = "."
    reasoning_field: str | None = "reasoning"
    call_id: tuple = ("call_", 24)  # a prefix, and how many characters follow it
    whole_calls: bool = False  # in one chunk, not in fragments
    local: bool = False
    overflow: str = _TOO_LONG
    chunk_extras: dict = field(default_factory=dict)
    choice_extras: dict = field(default_factory=dict)


DIALECTS = {
    "openai": Dialect(
        ("gpt-4.1-mini", "gpt-4o", "gpt-5-mini", "gpt-5.4", "gpt-5.5", "o3"),
        family=FAMILY,
        reasoning_field=None,
        chunk_extras={"service_tier": "default", "system_fingerprint": "fp_simulated", "obfuscation": "x7Qp"},
        choice_extras={"logprobs": None},
    ),
    "deepseek": Dialect(
        ("deepseek-v4-pro", "deepseek-flash"),
        family="deepseek-",
        reasoning_field="reasoning_content",
        chunk_extras={"system_fingerprint": "fp_simulated", "usage": None},
        choice_extras={"logprobs": None},
    ),
    "groq": Dialect(
        ("openai/gpt-oss-120b", "llama-3.3-70b-versatile"),
        call_id=("", 9),
        whole_calls=True,
        overflow="Please reduce the length of the messages or completion.",
        chunk_extras={"system_fingerprint": "fp_simulated"},
        choice_extras={"logprobs": None},
    ),
    "mistral": Dialect(
        ("mistral-small-latest", "magistral-medium-2507"),
        reasoning_field="content",
        call_id=("", 9),
        whole_calls=True,
        overflow="Prompt contains {tokens} tokens, too large for model with {window} maximum context length",
        chunk_extras={"p": "abcdef"},
    ),
    "openrouter": Dialect(
        ("anthropic/claude-haiku-4.5", "minimax/minimax-m2"),
        call_id=("toolu_", 24),
        chunk_extras={"provider": "Simulated"},
        choice_extras={"native_finish_reason": None},
    ),
    "ollama": Dialect(
        ("gpt-oss:120b", "qwen3:8b"),
        call_id=("call_", 8),
        whole_calls=True,
        local=True,
        overflow="prompt too long; exceeded max context length by {excess} tokens",
        chunk_extras={"system_fingerprint": "fp_ollama"},
    ),
    "vllm": Dialect(
        ("Qwen/Qwen3-8B", "meta-llama/Llama-3.3-70B-Instruct"),
        call_id=("chatcmpl-tool-", 32),
        local=True,
        chunk_extras={"prompt_token_ids": None},
        choice_extras={"logprobs": None, "stop_reason": None, "token_ids": None},
    ),
    "llamacpp": Dialect(
        ("Qwen3-8B-Q4_K_M",),
        reasoning_field="reasoning_content",
        call_id=("", 32),
        local=True,
        overflow="request ({tokens} tokens) exceeds the available context size ({window} tokens), try increasing it",
        chunk_extras={"system_fingerprint": "b9222"},
    ),
}
