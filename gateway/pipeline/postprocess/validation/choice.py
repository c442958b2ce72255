"""Postprocessors that accept or reject a tool call when it starts, so they add no delay."""

from collections.abc import Callable

from gateway.core.delta import ArgumentsDelta, CallEnd, CallStart, Delta, Failure, Usage
from gateway.core.rules import EXTRA_CALLS_DROPPED, Rule
from gateway.core.turn import Tool, ToolCallKind
from gateway.pipeline.postprocess.validation.checks import Check
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.planning_state import PlanningState

ToolKey = tuple[ToolCallKind, str | None, str]


def tool_key(tool: Tool | CallStart) -> ToolKey:
    return tool.kind or ToolCallKind.FUNCTION, tool.namespace, tool.name


class AllowedCallsCheck:
    """Fails the reply at the start of a call that is not allowed."""

    def __init__(
        self, allows: Callable[[CallStart], bool], check: Check, reason: str, param: str | None = None
    ) -> None:
        self._allows = allows
        self._check = check
        self._reason = reason
        self._param = param

    @classmethod
    def for_tool_choice(cls, conversation: Conversation, planning: PlanningState) -> "AllowedCallsCheck":
        choice = conversation.choice
        functions = conversation.functions if planning.turn.choice.mode != "none" else []
        check, reason = Check.UNKNOWN_TOOL, "it called a tool that tool_choice excludes"
        if choice.function or choice.hosted:
            functions = [function for function in functions if function.name == choice.function]
            check, reason = Check.REQUIRED_CALL, "it called another tool than the one required"
        allowed = {tool_key(function.source) for function in functions}
        return cls(lambda call: tool_key(call) in allowed, check, reason, planning.turn.path_of("choice"))

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        for at, delta in enumerate(deltas):
            if isinstance(delta, CallStart) and not self._allows(delta):
                # The other calls of this read are dropped too, since none of them will be completed.
                before = [each for each in deltas[:at] if not isinstance(each, CallStart | ArgumentsDelta)]
                usage = [each for each in deltas[at:] if isinstance(each, Usage)]
                return [*before, *usage, Failure(self._check.failed(self._reason, self._param))]
        return deltas


class FirstCallOnly:
    """For `parallel_tool_calls: false`. The model can make the other calls in its next reply."""

    def __init__(self, applied_rules: list[Rule]) -> None:
        self._applied_rules = applied_rules
        self._first: int | None = None

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        return [delta for delta in deltas if self._should_keep(delta)]

    def _should_keep(self, delta: Delta) -> bool:
        if not isinstance(delta, CallStart | ArgumentsDelta | CallEnd):
            return True
        if self._first is None:
            self._first = delta.index
        elif isinstance(delta, CallStart):
            self._applied_rules.append(EXTRA_CALLS_DROPPED)
        return delta.index == self._first
