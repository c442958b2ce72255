"""Builds the tool fields of a Responses request: functions, custom tools and hosted tools."""

from typing import Any

from gateway.core.profile import Feature
from gateway.core.turn import HostedTool, Tool, ToolCallKind
from gateway.providers.normalize.conversation import Conversation, Function
from gateway.providers.normalize.tools import report_unenforced_constraints
from gateway.providers.openai_common.request import Json, decide_strict_mode, encode_function_fields
from gateway.providers.openai_responses.models import Traits
from gateway.providers.planning_state import PlanningState

# The options that are forwarded. `partial_images` is not, because no delta carries partial images. `model` is not,
# because only a profile may choose a model.
HOSTED_OPTIONS = {
    "web_search": (
        "external_web_access",
        "filters",
        "image_settings",
        "search_content_types",
        "search_context_size",
        "user_location",
    ),
    "code_interpreter": ("container",),
    "image_generation": (
        *("action", "background", "complexity", "frame_count", "frame_duration_ms", "input_fidelity"),
        *("input_image_mask", "moderation", "output_compression", "output_format", "quality", "size"),
    ),
}
# The `include` value that makes OpenAI return each tool's results.
INCLUDE_BY_TOOL = {"web_search": "web_search_call.action.sources", "code_interpreter": "code_interpreter_call.outputs"}


def custom_tools_by_name(conversation: Conversation, traits: Traits) -> dict[str, Tool]:
    functions = conversation.functions if traits.custom_tools else ()
    return {function.name: function.source for function in functions if function.source.kind is ToolCallKind.FREEFORM}


def encode_tools_and_choice(
    conversation: Conversation, custom: dict[str, Tool], planning: PlanningState, traits: Traits
) -> Json:
    functions = [function for function in conversation.functions if function.name not in custom]
    report_unenforced_constraints(functions, planning, strict=False)
    tools = [
        _encode_custom_tool(function) if function.name in custom else _encode_function(function, planning, traits)
        for function in conversation.functions
    ]
    tools += map(_encode_hosted_tool, conversation.hosted)
    if not tools:
        return {}
    fields: Json = {"tools": tools}
    choice = conversation.choice
    if choice.function:
        fields["tool_choice"] = {"type": "custom" if choice.function in custom else "function", "name": choice.function}
    elif choice.mode != "auto":
        fields["tool_choice"] = {"type": choice.hosted} if choice.hosted else choice.mode
    if planning.options.parallel_calls is False or not planning.selection.can(Feature.PARALLEL_CALLS):
        fields["parallel_tool_calls"] = False
    return fields


def _encode_function(function: Function, planning: PlanningState, traits: Traits) -> Json:
    fields = {"type": "function", **encode_function_fields(function, traits)}
    # If `strict` is absent, OpenAI turns it on where the schema allows. On Chat Completions, absent means false.
    if function.source.strict is not None:
        fields["strict"] = decide_strict_mode(function, planning, traits)
    return fields


def _encode_custom_tool(function: Function) -> Json:
    tool = function.source
    description = "\n\n".join(filter(None, (tool.description, tool.namespace_description)))
    fields: Json = {"type": "custom", "name": function.name, "description": description}
    if tool.grammar:
        fields["format"] = {"type": "grammar", "syntax": tool.grammar.syntax, "definition": tool.grammar.definition}
    return fields


def _encode_hosted_tool(tool: HostedTool) -> Json:
    fields: Json = {"type": tool.name}
    for name, value in tool.options.items():
        if value is not None and name in HOSTED_OPTIONS[tool.name]:
            fields[name] = _without_nulls(value)
    if "user_location" in fields:
        fields["user_location"] = {"type": "approximate", **fields["user_location"]}
    if tool.name == "code_interpreter":
        fields.setdefault("container", {"type": "auto"})
    return fields


def _without_nulls(value: Any) -> Any:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value
