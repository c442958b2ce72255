"""Converts the tools of a Messages request to the tools of a `Turn`."""

import re

import msgspec
from msgspec.structs import replace

from gateway.core import rules
from gateway.core.errors import invalid
from gateway.core.turn import HostedTool, Tool, ToolCallKind, ToolChoice, ToolName, UnsupportedField
from gateway.protocols.messages import wire
from gateway.protocols.messages.rules import WHOLE_CALLS
from gateway.protocols.strict import to_compact_json

_WEB_SEARCH = re.compile(r"web_search_\d{8}")
_TOOL_SEARCH = re.compile(r"tool_search_tool_(regex|bm25)(_\d{8})?")
_OTHER_TYPE = (
    "Of Anthropic's own tools, the gateway supports only web search and tool search. "
    "Remove this tool, or describe it with `input_schema` and no `type`."
)


class ToolDecoder:
    """The request's tools, after its system messages have added and removed some."""

    def __init__(self, request: wire.Request, unsupported_fields: list[UnsupportedField]) -> None:
        self.max_searches: int | None = None
        self.max_searches_path = "tools"
        self._unsupported_fields = unsupported_fields
        self._by_name: dict[str, Tool | HostedTool] = {}
        self._removed: set[str] = set()
        for index, tool in enumerate(request.tools or ()):
            if earlier := self._by_name.get(tool.name or ""):
                raise invalid(f"tools[{index}]", f"Another tool, {earlier.path}, has the same name. Rename one.")
            self._add_tool_definition(tool, f"tools[{index}]")
        for index, message in enumerate(request.messages):
            if not isinstance(message, wire.SystemMessage) or isinstance(message.content, str):
                continue
            for position, block in enumerate(message.content):
                if not isinstance(block, wire.TextBlock):
                    self._apply_addition_or_removal(block, f"messages[{index}].content[{position}]")

    def offered_tools(self) -> list[Tool | HostedTool]:
        tools = [tool for name, tool in self._by_name.items() if name not in self._removed]
        if any(isinstance(tool, HostedTool) and tool.name == "tool_search" for tool in tools):
            # No route runs this search, so the model must see every tool from the start.
            return [replace(tool, deferred=False) if isinstance(tool, Tool) else tool for tool in tools]
        return tools

    def find(self, name: str) -> Tool | None:
        tool = None if name in self._removed else self._by_name.get(name)
        return tool if isinstance(tool, Tool) else None

    def decode_tool_choice(self, choice: wire.ToolChoice | None) -> ToolChoice:
        if choice is None or choice.type == "auto":
            return ToolChoice()
        if choice.type != "tool":
            return ToolChoice("none" if choice.type == "none" else "required")
        if not choice.name:
            raise invalid("tool_choice.name", "This field is required.")
        tool = self._by_name.get(choice.name)
        name = ToolName(tool.name, hosted=True) if isinstance(tool, HostedTool) else ToolName(choice.name)
        return ToolChoice("required", (name,))

    def _apply_addition_or_removal(self, change: wire.ToolAddition | wire.ToolRemoval, path: str) -> None:
        if isinstance(change.tool, wire.InlineTool):
            name = change.tool.definition.name or ""
            self._add_tool_definition(change.tool.definition, f"{path}.tool.definition")
        else:
            name = change.tool.name
        if isinstance(change, wire.ToolRemoval):
            self._removed.add(name)
            return
        self._removed.discard(name)
        if tool := self.find(name):
            self._by_name[name] = replace(tool, deferred=False)

    def _add_tool_definition(self, tool: wire.Tool, path: str) -> None:
        is_function = tool.type in (None, "custom")
        if not (is_function or _WEB_SEARCH.fullmatch(tool.type or "") or _TOOL_SEARCH.fullmatch(tool.type or "")):
            self._report_unsupported(f"{path}.type", _OTHER_TYPE)
            return
        if tool.name is None:
            raise invalid(f"{path}.name", "This field is required.")
        if tool.cache_control:
            self._report_unsupported(f"{path}.cache_control", rules.CACHE_HINT)
        if tool.allowed_callers and "direct" not in tool.allowed_callers:
            self._report_unsupported(
                f"{path}.allowed_callers", "Only the model can call a tool here. Add `direct` to this list."
            )
        if is_function:
            self._by_name[tool.name] = self._decode_function_tool(tool, tool.name, path)
        elif _WEB_SEARCH.fullmatch(tool.type or ""):
            self._by_name[tool.name] = self._decode_web_search_tool(tool, path)
        else:
            self._by_name[tool.name] = HostedTool("tool_search", path)

    def _decode_function_tool(self, tool: wire.Tool, name: str, path: str) -> Tool:
        if tool.eager_input_streaming:
            self._report_unsupported(f"{path}.eager_input_streaming", WHOLE_CALLS)
        description = tool.description or ""
        if tool.input_examples:
            examples = to_compact_json(tool.input_examples, f"{path}.input_examples").decode()
            description = f"{description}\n\nExamples of input: {examples}".lstrip()
        schema = to_compact_json(tool.input_schema, f"{path}.input_schema") if tool.input_schema else None
        return Tool(
            ToolCallKind.FUNCTION, name, path, description, schema, bool(tool.strict), deferred=bool(tool.defer_loading)
        )

    def _decode_web_search_tool(self, tool: wire.Tool, path: str) -> HostedTool:
        if tool.allowed_domains and tool.blocked_domains:
            raise invalid(f"{path}.blocked_domains", "Send either `allowed_domains` or `blocked_domains`, not both.")
        self.max_searches, self.max_searches_path = tool.max_uses, f"{path}.max_uses"
        options = {
            "filters": tool.allowed_domains and {"allowed_domains": tool.allowed_domains},
            "blocked_domains": tool.blocked_domains,
            "user_location": msgspec.to_builtins(tool.user_location),
        }
        return HostedTool("web_search", path, {name: value for name, value in options.items() if value})

    def _report_unsupported(self, path: str, rule_or_reason: rules.Rule | str) -> None:
        self._unsupported_fields.append(UnsupportedField(path, rule_or_reason))
