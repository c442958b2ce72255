"""`Scopes`: the aliases, endpoints and tools that a key may use."""

import fnmatch
import re
from collections.abc import Iterator

from msgspec.structs import replace

from gateway.core.delta import CallStart
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.plan import Plan
from gateway.core.turn import HostedTool, Tool, ToolResult, Turn
from gateway.pipeline.postprocess.validation.checks import Check
from gateway.pipeline.postprocess.validation.choice import AllowedCallsCheck
from gateway.store.access_rows import KeyPolicy

# Every endpoint has a scope: one that `keys create --endpoint` can name, or one of these two.
EVERY_KEY = "every key"
OPERATOR_ONLY = "operator only"


class Scopes:
    def __init__(self, policy: KeyPolicy) -> None:
        self._endpoints = frozenset(policy.endpoints)  # Empty means all.
        self._aliases = _compile_wildcards(policy.aliases) if policy.aliases else None
        self._limits_tools = bool(policy.tools or policy.denied_tools)
        # A pattern without a dot matches only the tool's name. Otherwise `read_*` would allow a namespace `read_db`.
        self._name_patterns = _compile_wildcards(
            tuple(each for each in policy.tools or ("*",) if "." not in each), re.IGNORECASE
        )
        self._namespace_patterns = _compile_wildcards(
            tuple(each for each in policy.tools if "." in each), re.IGNORECASE
        )
        self._denied_patterns = _compile_wildcards(policy.denied_tools, re.IGNORECASE)

    def allows_alias(self, alias: str) -> bool:
        return self._aliases is None or bool(self._aliases.match(alias))

    def check_endpoint(self, scope: str) -> None:
        if scope == OPERATOR_ONLY:
            raise _permission_error("Only the operator may use this endpoint. Send the value of GATEWAY_API_KEY.")
        if self._endpoints and scope != EVERY_KEY and scope not in self._endpoints:
            raise _permission_error(f"This key may not use the {scope} endpoint. Ask the operator for access.")

    def check_alias(self, alias: str) -> None:
        if not self.allows_alias(alias):
            raise _permission_error("This key may not use that model. GET /models lists the allowed models.", "model")

    def check_tools(self, turn: Turn) -> None:
        if self._limits_tools:
            for tool in _offered_tools(turn):
                if not self._allows_tool(tool):
                    raise _permission_error(
                        f"{tool.path}: This key may not use that tool. Remove it from the request.", tool.path
                    ).with_refused_name(_full_name(tool))

    def with_tool_call_check(self, plan: Plan) -> Plan:
        """A model can call a tool that was not offered, if it knows the name from the history or the prompt."""
        if not self._limits_tools:
            return plan
        check = AllowedCallsCheck(self._allows_tool, Check.UNKNOWN_TOOL, "it called a tool that this key may not use")
        return replace(plan, postprocessors=(*plan.postprocessors, check))

    def _allows_tool(self, tool: Tool | HostedTool | CallStart) -> bool:
        full_name = _full_name(tool)
        allowed = self._name_patterns.match(tool.name) or self._namespace_patterns.match(full_name)
        return bool(allowed) and not (self._denied_patterns.match(tool.name) or self._denied_patterns.match(full_name))


def _full_name(tool: Tool | HostedTool | CallStart) -> str:
    return f"{tool.namespace}.{tool.name}" if not isinstance(tool, HostedTool) and tool.namespace else tool.name


def _offered_tools(turn: Turn) -> Iterator[Tool | HostedTool]:
    yield from turn.tools
    for message in turn.messages:
        for part in message.parts:
            if isinstance(part, ToolResult) and part.discovered_tools:
                yield from part.discovered_tools


def _compile_wildcards(patterns: tuple[str, ...], flags: int = 0) -> re.Pattern[str]:
    """Only `*` and `?` are special. With no pattern, nothing matches."""
    return re.compile("|".join(fnmatch.translate(each.replace("[", "[[]")) for each in patterns) or "(?!)", flags)


def _permission_error(message: str, param: str | None = None) -> GatewayError:
    return GatewayError(ErrorCode.PERMISSION_DENIED, message, param)
