"""Restores the client's tool names and kinds in the model's calls, and ends only the calls that are complete."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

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
from gateway.core.errors import protocol_error
from gateway.core.turn import CallKind, Tool
from gateway.providers.normalize import freeform
from gateway.providers.normalize.history import is_json_object


class _Call(Struct):
    kind: CallKind
    buffered: bool  # Its arguments can be converted only when they are complete.
    fragments: list[str]


class ToolCallRestorer:
    def __init__(self, tools_by_name: Mapping[str, Tool]) -> None:
        self._tools = tools_by_name
        self._calls: dict[int, _Call] = {}
        self._latest: int | None = None  # The call that the model wrote last, unless text followed it.

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        restored: list[Delta] = []
        for delta in deltas:
            match delta:
                case TextDelta() | ThoughtDelta():
                    self._latest = None
                    restored.append(delta)
                case CallStart(index, _, name) if name and index not in self._calls:
                    restored.append(self._start(delta))
                case ArgumentsDelta(index, fragment) if index in self._calls:
                    self._calls[index].fragments.append(fragment)
                    self._latest = index
                    if fragment and not self._calls[index].buffered:
                        restored.append(delta)
                case CallStart() | ArgumentsDelta():
                    usage = [delta for delta in deltas if isinstance(delta, Usage)]
                    return [*restored, *usage, Failure(protocol_error("a tool call has no name, or started twice"))]
                case Finish(reason):
                    restored += (*self._end_complete_calls(reason), delta)
                case _:
                    restored.append(delta)
        return restored

    def _start(self, start: CallStart) -> CallStart:
        sent_as_function = start.kind is None
        if sent_as_function:
            # Look the name up, and never split it. A name that the model invented goes to the client unchanged.
            tool = self._tools.get(start.name) or Tool(CallKind.FUNCTION, start.name, "")
            start = CallStart(start.index, start.id, tool.name, tool.kind, tool.namespace)
        kind = start.kind or CallKind.FUNCTION
        self._calls[start.index] = _Call(kind, sent_as_function and kind is CallKind.FREEFORM, [])
        self._latest = start.index
        return start

    def _end_complete_calls(self, reason: FinishReason) -> Iterator[Delta]:
        for index, call in self._calls.items():
            arguments = "".join(call.fragments)
            if reason is not FinishReason.STOP:
                # A provider may close the JSON of a truncated call, so the last call never counts as complete.
                is_json = call.buffered or call.kind is not CallKind.FREEFORM
                if (
                    reason is FinishReason.FILTER
                    or index == self._latest
                    or (is_json and not is_json_object(arguments or "{}"))
                ):
                    continue
            if call.buffered:
                yield ArgumentsDelta(index, freeform.unwrap(arguments))
            elif not arguments and call.kind is not CallKind.FREEFORM:
                yield ArgumentsDelta(index, "{}")
            yield CallEnd(index)
