"""`Scopes`: the aliases, endpoints and tools that a key may use."""

import dataclasses
import fnmatch
import re
from collections.abc import Iterator

from gateway.core.delta import CallStart
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.plan import Plan
from gateway.core.turn import HostedTool, Tool, ToolResult, Turn
from gateway.pipeline.postprocess.validation.checks import Check
from gateway.pipeline.postprocess.validation.choice import AllowedCalls
from gateway.store.access_rows import KeyPolicy

# Every endpoint has a scope: one that `keys create --endpoint` can name, or one of these two.
EVERY_KEY = "every key"
OPERATOR_ONLY = "operator only"


class Scopes:
    def __init__(self, terms: KeyPolicy) -> None:
        self._endpoints = frozenset(terms.endpoints)  # Empty means all.
        self._aliases = _any_of(terms.aliases) if terms.aliases else None
        self._limits_tools = bool(terms.tools or terms.denied_tools)
        # Or `read_*` would let in every tool of a namespace called `read_db`.
        self._bare = _any_of(tuple(each for each in terms.tools or ("*",) if "." not in each), re.IGNORECASE)
        self._dotted = _any_of(tuple(each for each in terms.tools if "." in each), re.IGNORECASE)
        self._denied = _any_of(terms.denied_tools, re.IGNORECASE)

    def has_alias(self, alias: str) -> bool:
        return self._aliases is None or bool(self._aliases.match(alias))

    def check_endpoint(self, scope: str) -> None:
        if scope == OPERATOR_ONLY:
            raise _denied("Only the operator may use this endpoint. Send the value of GATEWAY_API_KEY.")
        if self._endpoints and scope != EVERY_KEY and scope not in self._endpoints:
            raise _denied(f"This key may not use the {scope} endpoint. Ask the operator for one that may.")

    def check_alias(self, alias: str) -> None:
        if not self.has_alias(alias):
            raise _denied("This key may not use that model. GET /models lists those that it may.", "model")

    def check_tools(self, turn: Turn) -> None:
        if self._limits_tools:
            for tool in _offered(turn):
                if not self._has_tool(tool):
                    raise _denied(f"{tool.path}: This key may not offer that tool. Leave it out.", tool.path)

    def with_call_check(self, plan: Plan) -> Plan:
        """A model can call a tool that was not offered, if it knows the name from the history or the prompt."""
        if not self._limits_tools:
            return plan
        stage = AllowedCalls(self._has_tool, Check.UNKNOWN_TOOL, "it called a tool that this key may not use")
        return dataclasses.replace(plan, stages=(*plan.stages, stage))

    def _has_tool(self, tool: Tool | HostedTool | CallStart) -> bool:
        full = f"{tool.namespace}.{tool.name}" if not isinstance(tool, HostedTool) and tool.namespace else tool.name
        allowed = self._bare.match(tool.name) or self._dotted.match(full)
        return bool(allowed) and not (self._denied.match(tool.name) or self._denied.match(full))


def _offered(turn: Turn) -> Iterator[Tool | HostedTool]:
    yield from turn.tools
    for message in turn.messages:
        for part in message.parts:
            if isinstance(part, ToolResult) and part.discovered_tools:
                yield from part.discovered_tools


def _any_of(patterns: tuple[str, ...], flags: int = 0) -> re.Pattern[str]:
    """Only `*` and `?` are special. With no pattern, nothing matches."""
    return re.compile("|".join(fnmatch.translate(each.replace("[", "[[]")) for each in patterns) or "(?!)", flags)


def _denied(message: str, param: str | None = None) -> GatewayError:
    return GatewayError(ErrorCode.PERMISSION_DENIED, message, param)
