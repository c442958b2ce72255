"""Builds a Chat Completions request for the server's dialect."""

import functools
from hashlib import sha256

from gateway.core import rules
from gateway.core.errors import unsupported
from gateway.core.profile import Feature
from gateway.providers.normalize.conversation import Conversation, Function
from gateway.providers.normalize.tools import report_unenforced_constraints
from gateway.providers.openai_chat import llamacpp, ollama
from gateway.providers.openai_chat import rules as chat_rules
from gateway.providers.openai_chat.messages import MessagesBuilder
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.request import (
    JSON_OBJECT_PROMPT,
    Json,
    OpenAIRequest,
    call_ids_of,
    choose_effort,
    decide_strict_mode,
    encode_function_fields,
    encode_output_schema_fields,
    encode_simple_options,
    max_output_tokens,
    supported_efforts,
    will_reason,
)
from gateway.providers.planning_state import PlanningState

_REQUEST_CHECKS = {"ollama": ollama.fit_request_to_window, "llamacpp": llamacpp.refuse_if_template_drops_tools}
_ALWAYS_SUPPORTED = frozenset({"max_output_tokens", "output_format", "parallel_calls", "effort"})
_SAME_NAME = (
    "stop",
    "presence_penalty",
    "frequency_penalty",
    "logit_bias",
    "verbosity",
    "service_tier",
    "user",
    "top_k",
    "min_p",
    "chat_template_kwargs",
)


@functools.lru_cache(maxsize=256)
def supported_options(traits: Traits) -> frozenset[str]:
    budget = traits.effort_field == "reasoning" and "thinking_budget" in traits.options.split()
    return _ALWAYS_SUPPORTED.union(_option_field_names(traits), ["thinking_budget"] if budget else ())


def encode(conversation: Conversation, planning: PlanningState) -> OpenAIRequest:
    traits = planning.selection.traits_as(Traits)
    selection = planning.selection
    extra_instructions: list[str] = []  # Added to the system message for what the server cannot enforce.
    effort = _choose_effort_to_send(conversation, planning, traits)
    fields = {
        **_encode_tools(conversation, planning, traits, extra_instructions),
        **_encode_output_format(conversation, planning, traits, extra_instructions),
        **_encode_reasoning(effort, planning, traits),
        **encode_simple_options(planning, _option_field_names(traits), traits, effort),
    }
    if limit := max_output_tokens(planning) or (traits.always_cap and selection.output_limit):
        fields[traits.cap_field] = limit
    if traits.ask_for_usage:
        fields["stream_options"] = {"include_usage": True}
    if traits.cache_mark:
        fields["cache_control"] = {"type": "ephemeral"}
    messages = MessagesBuilder(planning, traits).build(
        "\n\n".join(filter(None, [conversation.system, *extra_instructions])), conversation
    )
    headers = {}
    if key := fields.pop("x-grok-conv-id", None):  # xAI takes it as a header, which must not hold a client's text.
        headers["x-grok-conv-id"] = sha256(key.encode()).hexdigest()
    body = {"model": selection.model.upstream, "stream": True, "messages": messages, **fields}
    check = _REQUEST_CHECKS.get(traits.request_check)
    return OpenAIRequest(
        f"{selection.profile.base_url}/chat/completions",
        body,
        headers,
        preflight=functools.partial(check, selection.profile) if check else None,
        call_ids=call_ids_of(conversation),
    )


@functools.lru_cache(maxsize=256)
def _option_field_names(traits: Traits) -> dict[str, str]:
    optional = {
        "seed": traits.seed_field,
        "cache_key": traits.cache_key_field,
        "repetition_penalty": traits.repetition_field,
    } | {name: name for name in _SAME_NAME}
    supported = {name: field_name for name, field_name in optional.items() if name in traits.options.split()}
    return {"temperature": "temperature", "top_p": "top_p", **supported}


def _choose_effort_to_send(conversation: Conversation, planning: PlanningState, traits: Traits) -> str | None:
    levels = supported_efforts(planning)
    effort = choose_effort(planning, levels)
    if not conversation.functions or traits.reasons_beside == "anything" or not will_reason(effort, traits):
        return effort
    if traits.reasons_beside == "unforced_tools" and conversation.choice.mode != "required":
        return effort
    if "none" not in levels:
        message = (
            "This model does not accept these tools in the Chat Completions API. Set provider_kind: "
            "openai_responses in its profile."
        )
        raise unsupported("tools", message)
    planning.apply_rule(chat_rules.REASONING_OFF, "effort")
    return "none"


def _encode_reasoning(effort: str | None, planning: PlanningState, traits: Traits) -> Json:
    if planning.options.thinking_budget and "thinking_budget" in supported_options(traits):
        if effort:
            # The server accepts only one, and the budget is more precise.
            planning.apply_rule(rules.EFFORT_ROUNDED, "effort")
        return {"reasoning": {"max_tokens": planning.options.thinking_budget}}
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


def _encode_tools(
    conversation: Conversation, planning: PlanningState, traits: Traits, extra_instructions: list[str]
) -> Json:
    functions, choice = conversation.functions, conversation.choice
    if not functions or (choice.mode == "none" and traits.tool_choice == "ignored"):
        return {}
    if choice.function and traits.tool_choice != "named":
        functions = [function for function in functions if function.name == choice.function]
    if traits.max_tools and len(functions) > traits.max_tools:
        functions = _drop_oldest_discovered_tools(
            functions, traits.max_tools, choice.function, planning, extra_instructions
        )
    report_unenforced_constraints(functions, planning, strict=False)
    tools = []
    for function in functions:
        definition = encode_function_fields(function, traits)
        if decide_strict_mode(function, planning, traits):
            definition["strict"] = True
        tools.append({"type": "function", "function": definition})

    fields: Json = {"tools": tools, **_encode_parallel_tool_calls(planning, traits)}
    if choice.function and traits.tool_choice == "named":
        fields["tool_choice"] = {"type": "function", "function": {"name": choice.function}}
    elif choice.mode == "required" and traits.tool_choice == "ignored":
        planning.apply_rule(rules.REQUIRED_CHOICE, "choice")
        extra_instructions.append(f"Answer by calling {choice.function or 'one of the functions'}.")
    elif choice.mode != "auto":
        fields["tool_choice"] = choice.mode
    return fields


def _drop_oldest_discovered_tools(
    functions: list[Function],
    max_tools: int,
    forced: str | None,
    planning: PlanningState,
    extra_instructions: list[str],
) -> list[Function]:
    """Drop the tools that tool search found earliest. A dropped tool is offered again if a later search finds it."""
    found = sorted((tool for tool in functions if tool.found and tool.name != forced), key=lambda tool: tool.found)
    excess = len(functions) - max_tools
    if excess > len(found):
        raise unsupported("tools", f"This server accepts at most {max_tools} tools. Remove some tools.")
    planning.apply_rule(rules.FOUND_TOOLS)
    extra_instructions.append(
        "Some tools that searches found are no longer offered. If you need one, search for it again."
    )
    dropped = {function.name for function in found[:excess]}
    return [function for function in functions if function.name not in dropped]


def _encode_parallel_tool_calls(planning: PlanningState, traits: Traits) -> Json:
    if planning.options.parallel_calls is not False and planning.selection.can(Feature.PARALLEL_CALLS):
        return {"parallel_tool_calls": True} if traits.parallel_switch == "both" else {}
    if traits.parallel_switch != "none":
        return {"parallel_tool_calls": False}
    if planning.options.parallel_calls is False:
        planning.apply_rule(chat_rules.PARALLEL_CALLS, "parallel_calls")
    return {}


def _encode_output_format(
    conversation: Conversation, planning: PlanningState, traits: Traits, extra_instructions: list[str]
) -> Json:
    output = planning.options.output_format
    if output is None:
        return {}
    enforced = traits.json_beside_tools or not conversation.functions
    if output.schema and traits.json_schema and enforced:
        fields = encode_output_schema_fields(output, output.schema, planning, traits)
        return {"response_format": {"type": "json_schema", "json_schema": fields}}
    if output.schema or not enforced:
        planning.apply_rule(chat_rules.FORMAT_DESCRIBED, "output_format")
    extra_instructions.append(JSON_OBJECT_PROMPT)
    if output.schema:
        extra_instructions += (output.description or "", f"It must match this JSON Schema:\n{output.schema.decode()}")
    return {"response_format": {"type": "json_object"}} if enforced else {}
