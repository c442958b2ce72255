"""How Chat Completions servers differ. Each default is the form that is safest on a server that we do not know."""

from typing import Literal

from gateway.providers.openai_common.traits import CommonTraits


class Traits(CommonTraits, frozen=True, kw_only=True):
    options: str = "stop seed presence_penalty frequency_penalty"
    seed_field: Literal["seed", "random_seed"] = "seed"
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    always_cap: bool = False  # The server's own default is lower than the model's limit.
    ask_for_usage: bool = True
    cache_mark: bool = False  # The server caches only when it is asked to.

    # `named` takes every choice. `required` would pass over a name, and `ignored` over the whole field.
    tool_choice: Literal["named", "required", "ignored"] = "required"
    # `off` has parallel calls until it is told otherwise, and `both` must be told either way.
    parallel_switch: Literal["off", "both", "none"] = "off"
    max_tools: int | None = None
    call_ids: Literal["plain", "loose", "nine"] = "plain"

    role_order: Literal["any", "assistant_after_tool", "alternating"] = "any"
    author_names: bool = False  # The model is shown the `name` of a message.
    ends_with_user: bool = True
    image_detail: bool = False

    json_schema: bool = True
    json_beside_tools: bool = True

    effort_field: Literal["reasoning_effort", "reasoning", "thinking"] = "reasoning_effort"
    reasons_beside: Literal["anything", "unforced_tools", "no_tools"] = "anything"
    reasoning_required: bool = False  # In every past turn, if only as an empty string.
    think_tags: bool = True
    late_signatures: bool = False  # A call's signature may come after the call.
