"""The model's calls, raised to the tools that the client declared, and declared whole only when they are."""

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
    held: bool  # Its arguments make sense only once they are whole.
    fragments: list[str]


class ToolCallRestorer:
    def __init__(self, tools_by_name: Mapping[str, Tool]) -> None:
        self._tools = tools_by_name
        self._calls: dict[int, _Call] = {}
        self._latest: int | None = None  # The call that the model was writing last, unless it went on to text.

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        raised: list[Delta] = []
        for delta in deltas:
            match delta:
                case TextDelta() | ThoughtDelta():
                    self._latest = None
                    raised.append(delta)
                case CallStart(index, _, name) if name and index not in self._calls:
                    raised.append(self._start(delta))
                case ArgumentsDelta(index, fragment) if index in self._calls:
                    self._calls[index].fragments.append(fragment)
                    self._latest = index
                    if fragment and not self._calls[index].held:
                        raised.append(delta)
                case CallStart() | ArgumentsDelta():
                    usage = [delta for delta in deltas if isinstance(delta, Usage)]
                    return [*raised, *usage, Failure(protocol_error("a tool call has no name, or began twice"))]
                case Finish(reason):
                    raised += (*self._whole_calls(reason), delta)
                case _:
                    raised.append(delta)
        return raised

    def _start(self, start: CallStart) -> CallStart:
        lowered = start.kind is None
        if lowered:
            # By the table, never by splitting the name. One that the model made up is the client's to answer.
            tool = self._tools.get(start.name) or Tool(CallKind.FUNCTION, start.name, "")
            start = CallStart(start.index, start.id, tool.name, tool.kind, tool.namespace)
        kind = start.kind or CallKind.FUNCTION
        self._calls[start.index] = _Call(kind, lowered and kind is CallKind.FREEFORM, [])
        self._latest = start.index
        return start

    def _whole_calls(self, reason: FinishReason) -> Iterator[Delta]:
        for index, call in self._calls.items():
            arguments = "".join(call.fragments)
            if reason is not FinishReason.STOP:
                # A provider may close the JSON of a call that the limit cut, so the last one is never trusted.
                is_json = call.held or call.kind is not CallKind.FREEFORM
                if (
                    reason is FinishReason.FILTER
                    or index == self._latest
                    or (is_json and not is_json_object(arguments or "{}"))
                ):
                    continue
            if call.held:
                yield ArgumentsDelta(index, freeform.unwrap(arguments))
            elif not arguments and call.kind is not CallKind.FREEFORM:
                yield ArgumentsDelta(index, "{}")
            yield CallEnd(index)
