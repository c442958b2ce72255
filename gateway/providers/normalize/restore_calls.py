"""Restores the client's tool names and kinds in the model's calls, and ends only the calls that are complete.

With `recover_replies` it also corrects the spelling of a call, where only one reading is possible.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from gateway.core import rules
from gateway.core.delta import (
    ArgumentsDelta,
    CallEnd,
    CallStart,
    Delta,
    Failure,
    Finish,
    FinishReason,
    TextDelta,
    ThoughtDelta,
    Usage,
)
from gateway.core.errors import GatewayError, protocol_error, recovery_forbidden_error
from gateway.core.turn import Tool, ToolCallKind
from gateway.providers.normalize import freeform, wrapped_patch
from gateway.providers.normalize.history import is_json_object
from gateway.providers.normalize.near_names import ToolSpellingMatcher
from gateway.providers.normalize.whole_numbers import ZeroFractionStripper
from gateway.providers.planning_state import PlanningState


class _Call(Struct):
    tool: Tool
    buffered: bool  # Its arguments can be converted only when they are complete.
    fragments: list[str]
    numbers: ZeroFractionStripper | None = None
    is_blank: bool = True  # Its arguments so far.


class ToolCallRestorer:
    def __init__(self, tools_by_name: Mapping[str, Tool], planning: PlanningState, applied: list[rules.Rule]) -> None:
        policy = planning.selection.model.policy
        self._tools = tools_by_name
        self._near_names = ToolSpellingMatcher(tools_by_name, planning.turn.tools)
        self._corrects = policy.recover_replies
        self._rejects = policy.on_loss == "reject"
        self._applied_rules = applied
        self._calls: dict[int, _Call] = {}
        self._latest: int | None = None  # The call that the model wrote last, unless text followed it.

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        restored: list[Delta] = []
        try:
            for delta in deltas:
                match delta:
                    case TextDelta() | ThoughtDelta():
                        self._latest = None
                        restored.append(delta)
                    case CallStart(index, _, name) if name and index not in self._calls:
                        restored.append(self._restore_call_start(delta))
                    case ArgumentsDelta(index, fragment) if index in self._calls:
                        self._latest = index
                        if ready := self._add_fragment_and_get_sendable_text(self._calls[index], fragment):
                            restored.append(delta if ready is fragment else ArgumentsDelta(index, ready))
                    case CallStart() | ArgumentsDelta():
                        raise protocol_error("a tool call has no name, or started twice")
                    case Finish(reason):
                        restored += (*self._end_complete_calls(reason), delta)
                    case _:
                        restored.append(delta)
        except GatewayError as error:
            usage = [delta for delta in deltas if isinstance(delta, Usage) and delta not in restored]
            return [*restored, *usage, Failure(error.with_traceback(None))]
        return restored

    def _restore_call_start(self, start: CallStart) -> CallStart:
        self._latest = start.index
        if start.kind is not None:  # The provider has this kind of tool.
            self._calls[start.index] = _Call(Tool(start.kind, start.name, ""), False, [])
            return start
        tool = self._find_tool(start.name)
        call = self._calls[start.index] = _Call(tool, tool.kind is ToolCallKind.FREEFORM, [])
        # `1000.0` fits the schema, so `on_loss: reject` leaves it as it is and does not fail a correct call.
        if self._corrects and not (self._rejects or call.buffered):
            call.numbers = ZeroFractionStripper(tool.schema)
        return CallStart(start.index, start.id, tool.name, tool.kind, tool.namespace)

    def _find_tool(self, name: str) -> Tool:
        # Look the name up, and never split it. A name that the model invented goes to the client unchanged.
        tool = self._tools.get(name)
        if tool is None and self._corrects and (tool := self._near_names.find(name)):
            self._record_rule_or_fail(rules.NAME_CORRECTED)
        return tool or Tool(ToolCallKind.FUNCTION, name, "")

    def _add_fragment_and_get_sendable_text(self, call: _Call, fragment: str) -> str:
        """Returns the text that the client can get now."""
        call.fragments.append(fragment)
        if call.is_blank and (first := fragment.lstrip()[:1]):
            call.is_blank = False
            # Arguments that start as a string may be an object that was encoded twice.
            call.buffered |= self._corrects and first == '"' and call.tool.kind is not ToolCallKind.FREEFORM
        if call.buffered:
            return ""
        return call.numbers(fragment) if call.numbers else fragment

    def _end_complete_calls(self, reason: FinishReason) -> Iterator[Delta]:
        for index, call in self._calls.items():
            arguments, is_freeform = "".join(call.fragments), call.tool.kind is ToolCallKind.FREEFORM
            if reason is not FinishReason.STOP:
                # A provider may close the JSON of a truncated call, so the last call never counts as complete.
                is_json = call.buffered or not is_freeform
                if (
                    reason is FinishReason.FILTER
                    or index == self._latest
                    or (is_json and not is_json_object(arguments or "{}"))
                ):
                    continue
            if call.buffered and is_freeform:
                yield ArgumentsDelta(index, self._extract_freeform_input(call.tool, arguments))
            elif not is_freeform and (rest := self._correct_unsent_arguments(call, arguments)):
                yield ArgumentsDelta(index, rest)
            yield CallEnd(index)

    def _extract_freeform_input(self, tool: Tool, arguments: str) -> str:
        text = freeform.unwrap_arguments(arguments)
        if not self._corrects or tool.name != wrapped_patch.TOOL_NAME or wrapped_patch.is_whole_patch(text):
            return text
        if patch := wrapped_patch.find_patch(arguments):
            self._record_rule_or_fail(rules.PATCH_UNWRAPPED)
            return patch
        return text

    def _correct_unsent_arguments(self, call: _Call, arguments: str) -> str:
        rest = "" if arguments else "{}"
        if call.buffered:
            rest = self._undo_double_encoding(arguments.lstrip())
        if call.numbers:
            rest = call.numbers(rest) + call.numbers.held
            if call.numbers.changed:
                self._record_rule_or_fail(rules.NUMBER_CORRECTED)
        return rest

    def _undo_double_encoding(self, arguments: str) -> str:
        with suppress(msgspec.DecodeError):
            if is_json_object(decoded := msgspec.json.decode(arguments, type=str)):
                self._record_rule_or_fail(rules.ARGUMENTS_DECODED)
                return decoded
        return arguments

    def _record_rule_or_fail(self, rule: rules.Rule) -> None:
        if self._rejects:
            raise recovery_forbidden_error(rule.id, rule.reason)
        self._applied_rules.append(rule)
