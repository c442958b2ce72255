"""A request in the shape of Chat Completions, in one server's manner."""

import functools

from gateway.core import rules
from gateway.core.errors import unsupported
from gateway.core.profile import Feature
from gateway.providers.normalize.conversation import Conversation, Function
from gateway.providers.normalize.tools import report_unenforced
from gateway.providers.openai_chat import rules as own_rules
from gateway.providers.openai_chat.messages import Messages
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.request import (
    ASK_FOR_JSON,
    Json,
    OpenAIRequest,
    call_ids_of,
    effort_of,
    function_fields,
    levels_of,
    output_cap,
    plain_options,
    schema_fields,
    use_strict,
    will_reason,
)
from gateway.providers.plan_builder import PlanBuilder

_EVERYWHERE = frozenset({"max_output_tokens", "output_format", "parallel_calls", "effort"})
_SAME_NAME = ("stop", "presence_penalty", "frequency_penalty", "logit_bias", "verbosity", "service_tier", "user")


@functools.lru_cache(maxsize=256)
def options_of(traits: Traits) -> frozenset[str]:
    budget = traits.effort_field == "reasoning" and "thinking_budget" in traits.options.split()
    return _EVERYWHERE.union(_spellings(traits), ["thinking_budget"] if budget else ())


def encode(conversation: Conversation, builder: PlanBuilder) -> OpenAIRequest:
    traits = builder.selection.traits_as(Traits)
    selection = builder.selection
    asks: list[str] = []  # What the server cannot enforce, and the system message asks for.
    effort = _effort(conversation, builder, traits)
    fields = {
        **_tools(conversation, builder, traits, asks),
        **_output_format(conversation, builder, traits, asks),
        **_reasoning(effort, builder, traits),
        **plain_options(builder, _spellings(traits), traits, effort),
    }
    if cap := output_cap(builder) or (traits.always_cap and selection.output_limit):
        fields[traits.cap_field] = cap
    if traits.ask_for_usage:
        fields["stream_options"] = {"include_usage": True}
    if traits.cache_mark:
        fields["cache_control"] = {"type": "ephemeral"}
    messages = Messages(builder, traits).of("\n\n".join(filter(None, [conversation.system, *asks])), conversation)
    body = {"model": selection.model.upstream, "stream": True, "messages": messages, **fields}
    return OpenAIRequest(f"{selection.profile.base_url}/chat/completions", body, call_ids=call_ids_of(conversation))


@functools.lru_cache(maxsize=256)
def _spellings(traits: Traits) -> dict[str, str]:
    optional = {"seed": traits.seed_field, "cache_key": "prompt_cache_key"} | {name: name for name in _SAME_NAME}
    taken = {name: spelling for name, spelling in optional.items() if name in traits.options.split()}
    return {"temperature": "temperature", "top_p": "top_p", **taken}


def _effort(conversation: Conversation, builder: PlanBuilder, traits: Traits) -> str | None:
    levels = levels_of(builder)
    effort = effort_of(builder, levels)
    if not conversation.functions or traits.reasons_beside == "anything" or not will_reason(effort, traits):
        return effort
    if traits.reasons_beside == "unforced_tools" and conversation.choice.mode != "required":
        return effort
    if "none" not in levels:
        cure = "This model cannot take them on Chat Completions. Give its profile provider_kind: openai_responses."
        raise unsupported("tools", cure)
    builder.apply(own_rules.REASONING_OFF, "effort")
    return "none"


def _reasoning(effort: str | None, builder: PlanBuilder, traits: Traits) -> Json:
    if builder.options.thinking_budget and "thinking_budget" in options_of(traits):
        if effort:
            builder.apply(rules.EFFORT_ROUNDED, "effort")  # The server takes one of the two, and the budget says more.
        return {"reasoning": {"max_tokens": builder.options.thinking_budget}}
    match traits.effort_field, effort:
        case _, None:
            return {}
        case "reasoning", _:
            return {"reasoning": {"effort": effort}}
        case "thinking", "none":
            return {"thinking": {"type": "disabled"}}
        case "thinking", _:
            return {"thinking": {"type": "enabled"}, "reasoning_effort": effort}
    return {"reasoning_effort": effort}


def _tools(conversation: Conversation, builder: PlanBuilder, traits: Traits, asks: list[str]) -> Json:
    functions, choice = conversation.functions, conversation.choice
    if not functions or (choice.mode == "none" and traits.tool_choice == "ignored"):
        return {}
    if choice.function and traits.tool_choice != "named":
        functions = [function for function in functions if function.name == choice.function]
    if traits.max_tools and len(functions) > traits.max_tools:
        functions = _fewer(functions, traits.max_tools, choice.function, builder, asks)
    report_unenforced(functions, builder, strict=False)
    tools = []
    for function in functions:
        declared = function_fields(function)
        if use_strict(function, builder, traits):
            declared["strict"] = True
        tools.append({"type": "function", "function": declared})

    fields: Json = {"tools": tools, **_parallel_calls(builder, traits)}
    if choice.function and traits.tool_choice == "named":
        fields["tool_choice"] = {"type": "function", "function": {"name": choice.function}}
    elif choice.mode == "required" and traits.tool_choice == "ignored":
        builder.apply(rules.REQUIRED_CHOICE, "choice")
        asks.append(f"Answer by calling {choice.function or 'one of the functions'}.")
    elif choice.mode != "auto":
        fields["tool_choice"] = choice.mode
    return fields


def _fewer(
    functions: list[Function], most: int, forced: str | None, builder: PlanBuilder, asks: list[str]
) -> list[Function]:
    """Drops the tools that searches found longest ago. One that is found again comes back."""
    found = sorted((each for each in functions if each.found and each.name != forced), key=lambda each: each.found)
    excess = len(functions) - most
    if excess > len(found):
        raise unsupported("tools", f"This server takes {most} tools at most. Offer fewer.")
    builder.apply(rules.FOUND_TOOLS)
    asks.append("Some tools that searches found are no longer offered. If you need one, search for it again.")
    dropped = {function.name for function in found[:excess]}
    return [function for function in functions if function.name not in dropped]


def _parallel_calls(builder: PlanBuilder, traits: Traits) -> Json:
    if builder.options.parallel_calls is not False and builder.selection.can(Feature.PARALLEL_CALLS):
        return {"parallel_tool_calls": True} if traits.parallel_switch == "both" else {}
    if traits.parallel_switch != "none":
        return {"parallel_tool_calls": False}
    if builder.options.parallel_calls is False:
        builder.apply(own_rules.PARALLEL_CALLS, "parallel_calls")
    return {}


def _output_format(conversation: Conversation, builder: PlanBuilder, traits: Traits, asks: list[str]) -> Json:
    output = builder.options.output_format
    if output is None:
        return {}
    enforced = traits.json_beside_tools or not conversation.functions
    if output.schema and traits.json_schema and enforced:
        fields = schema_fields(output, output.schema, builder, traits)
        return {"response_format": {"type": "json_schema", "json_schema": fields}}
    if output.schema or not enforced:
        builder.apply(own_rules.FORMAT_DESCRIBED, "output_format")
    asks.append(ASK_FOR_JSON)
    if output.schema:
        asks += (output.description or "", f"It must match this JSON Schema:\n{output.schema.decode()}")
    return {"response_format": {"type": "json_object"}} if enforced else {}
