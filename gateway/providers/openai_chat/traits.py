"""How Chat Completions servers differ. Each default is the safest value for an unknown server."""

from typing import Literal

from gateway.providers.openai_common.traits import CommonTraits


class Traits(CommonTraits, frozen=True, kw_only=True):
    options: str = "stop seed presence_penalty frequency_penalty"
    seed_field: Literal["seed", "random_seed"] = "seed"
    repetition_field: Literal["repetition_penalty", "repeat_penalty"] = "repetition_penalty"
    cache_key_field: Literal["prompt_cache_key", "session_id", "x-grok-conv-id"] = "prompt_cache_key"
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    # Always send an output limit, because the server's default is below the model's maximum.
    always_cap: bool = False
    # Before each request, ask this server whether it would drop the start of the prompt, or the tools.
    request_check: Literal["none", "ollama", "llamacpp"] = "none"
    ask_for_usage: bool = True
    cache_mark: bool = False  # The server caches prompts only if the request has `cache_control`.

    # `named`: the server supports every `tool_choice`. `required`: it ignores a function name. `ignored`: it ignores
    # the whole field.
    tool_choice: Literal["named", "required", "ignored"] = "required"
    # When to send `parallel_tool_calls`. `off`: only to turn them off. `both`: always. `none`: never.
    parallel_switch: Literal["off", "both", "none"] = "off"
    max_tools: int | None = None
    call_ids: Literal["plain", "loose", "nine"] = "plain"

    role_order: Literal["any", "assistant_after_tool", "alternating"] = "any"
    author_names: bool = False  # The model sees the `name` field of a message.
    ends_with_user: bool = True
    image_detail: bool = False

    json_schema: bool = True
    json_beside_tools: bool = True

    effort_field: Literal["reasoning_effort", "reasoning", "thinking"] = "reasoning_effort"
    reasons_beside: Literal["anything", "unforced_tools", "no_tools"] = "anything"
    # Every assistant message needs `reasoning_content`, even if it is empty.
    reasoning_required: bool = False
    think_tags: bool = True
    late_signatures: bool = False  # A call's signature may come after the call.
