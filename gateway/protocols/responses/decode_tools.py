"""Converts `tools` and `tool_choice` to the types of a `Turn`."""

from collections.abc import Iterator

import msgspec

from gateway.core import rules
from gateway.core.errors import invalid, unsupported
from gateway.core.turn import Grammar, HostedTool, Tool, ToolCallKind, ToolChoice, ToolName, UnsupportedField
from gateway.protocols.responses.wire import tools as wire
from gateway.protocols.strict import to_compact_json

SEARCH_NAME = "tool_search"

_NO_CREDENTIALS = "A request cannot name a server or carry a credential. Run the tool in the client instead."
_STRING_CHOICES = {
    None: ToolChoice(),
    "auto": ToolChoice(),
    "none": ToolChoice("none"),
    "required": ToolChoice("required"),
}


def decode_tools(
    tools: list[wire.AnyTool], parent: str, unsupported_fields: list[UnsupportedField], *, discovered: bool = False
) -> Iterator[Tool | HostedTool]:
    for index, tool in enumerate(tools):
        path = f"{parent}[{index}]"
        match tool:
            case wire.FunctionTool() | wire.CustomTool():
                yield _decode_client_tool(tool, path, None, unsupported_fields, discovered)
            case wire.NamespaceTool():
                for position, member in enumerate(tool.tools):
                    yield _decode_client_tool(member, f"{path}.tools[{position}]", tool, unsupported_fields, discovered)
            case wire.ToolSearch(execution="client"):
                schema = _decode_parameters_schema(tool.parameters, path)
                yield Tool(ToolCallKind.SEARCH, SEARCH_NAME, path, tool.description or "", schema)
            case _:
                yield _decode_hosted_tool(
                    tool, path, unsupported_fields, past=discovered or parent.startswith("history")
                )


def decode_tool_choice(choice: str | wire.ChoiceObject | None) -> ToolChoice:
    if not isinstance(choice, wire.ChoiceObject):
        return _STRING_CHOICES[choice]
    if choice.type != "allowed_tools":
        if choice.mode or choice.tools:
            raise invalid("tool_choice", "`mode` and `tools` are allowed only with the type allowed_tools.")
        return ToolChoice("required", (_decode_tool_name(choice, "tool_choice"),))
    if choice.tools is None:
        raise invalid("tool_choice.tools", "This field is required.")
    names = (_decode_tool_name(tool, f"tool_choice.tools[{index}]") for index, tool in enumerate(choice.tools))
    return ToolChoice(choice.mode or "auto", tuple(names))


def _decode_client_tool(
    tool: wire.FunctionTool | wire.CustomTool,
    path: str,
    namespace: wire.NamespaceTool | None,
    unsupported_fields: list[UnsupportedField],
    discovered: bool,
) -> Tool:
    if tool.defer_loading and not discovered:
        unsupported_fields.append(UnsupportedField(f"{path}.defer_loading", rules.DEFERRED_TOOL))
    if tool.is_async:
        unsupported_fields.append(UnsupportedField(f"{path}.async", rules.TOOL_OPTION))
    if tool.allowed_callers is not None and "direct" not in tool.allowed_callers:
        unsupported_fields.append(
            UnsupportedField(
                f"{path}.allowed_callers", "Only direct tool calls are supported. Add `direct` to the list."
            )
        )
    elif tool.allowed_callers and "programmatic" in tool.allowed_callers:
        unsupported_fields.append(UnsupportedField(f"{path}.allowed_callers", rules.TOOL_OPTION))
    namespace_fields = (namespace.name, namespace.description or "") if namespace else (None, "")
    if isinstance(tool, wire.CustomTool):
        grammar = (
            Grammar(tool.format.syntax, tool.format.definition) if isinstance(tool.format, wire.GrammarFormat) else None
        )
        return Tool(
            ToolCallKind.FREEFORM, tool.name, path, tool.description or "", None, False, grammar, *namespace_fields
        )
    if tool.output_schema is not None:
        to_compact_json(tool.output_schema, f"{path}.output_schema")
        unsupported_fields.append(UnsupportedField(f"{path}.output_schema", rules.TOOL_OPTION))
    schema = _decode_parameters_schema(tool.parameters, path)
    return Tool(
        ToolCallKind.FUNCTION, tool.name, path, tool.description or "", schema, tool.strict, None, *namespace_fields
    )


def _decode_hosted_tool(
    tool: wire.Typed, path: str, unsupported_fields: list[UnsupportedField], *, past: bool
) -> HostedTool:
    options = msgspec.json.decode(to_compact_json(tool, path))
    del options["type"]
    for name, value in options.items():
        if name in ("server_url", "authorization", "headers"):
            unsupported_fields.append(UnsupportedField(f"{path}.{name}", _NO_CREDENTIALS))
        match value:
            case {"network_policy": {"domain_secrets": [_, *_]}}:
                unsupported_fields.append(
                    UnsupportedField(f"{path}.{name}.network_policy.domain_secrets", _NO_CREDENTIALS)
                )
    return HostedTool(_hosted_tool_name(tool.type), path, options, past)


def _decode_tool_name(chosen: wire.ToolRef, path: str) -> ToolName:
    if chosen.type not in wire.CHOICE_TYPES:
        raise unsupported(f"{path}.type", "Unknown tool type. Use the type of a tool in `tools`.")
    if chosen.type not in ("function", "custom"):
        return ToolName(_hosted_tool_name(chosen.type), hosted=True)
    if not chosen.name:
        raise invalid(f"{path}.name", "This field is required.")
    return ToolName(chosen.name, chosen.namespace)


def _hosted_tool_name(public_type: str) -> str:
    public_type = wire.TYPE_ALIASES.get(public_type, public_type)
    return next((name for name in ("web_search", "computer") if public_type.startswith(name)), public_type)


def _decode_parameters_schema(parameters: wire.Data | None, path: str) -> bytes | None:
    return to_compact_json(parameters, f"{path}.parameters") if parameters else None
