"""Converts the tool calls of one reply to the `delta` objects of Chat chunks.

Chat has no event that marks a call as complete. Clients run a call as soon as its arguments parse, or the next call
begins. So the first call is streamed without its closing brace, and everything else waits for `CallEnd`. A call that
was cut off never gets `CallEnd`.
"""

from gateway.core.turn import ToolCallKind
from gateway.protocols.base import Json


class _Call:
    def __init__(self, call_id: str, name: str, kind: ToolCallKind | None) -> None:
        self.id = call_id
        self.name = name
        self.type, self.field = ("custom", "input") if kind is ToolCallKind.FREEFORM else ("function", "arguments")
        self.pending: list[str] = []
        self.sent: list[str] = []
        self.position: int | None = None  # Its index among the calls sent to the client.

    def json(self) -> Json:
        return {"id": self.id, "type": self.type, self.type: {"name": self.name, self.field: "".join(self.sent)}}


class ToolCallWriter:
    def __init__(self, *, legacy_functions: bool) -> None:
        self._legacy_functions = legacy_functions
        self._calls: dict[int, _Call] = {}
        self._sent_calls: list[_Call] = []
        self._streamed_call: _Call | None = None

    @property
    def finish_reason(self) -> str:
        """The finish reason of a reply that ended normally."""
        return "stop" if not self._sent_calls else "function_call" if self._legacy_functions else "tool_calls"

    def start(self, index: int, call_id: str, name: str, kind: ToolCallKind | None) -> None:
        call = self._calls[index] = _Call(call_id, name, kind)
        # A freeform call is not streamed: a client could not tell partial text from complete text.
        if len(self._calls) == 1 and kind is not ToolCallKind.FREEFORM:
            self._streamed_call = call

    def extend(self, index: int, fragment: str) -> list[Json]:
        call = self._calls[index]
        stripped = fragment.rstrip()
        if call is not self._streamed_call or not stripped:
            call.pending.append(fragment)
            return []
        safe_length = len(stripped) - 1 if stripped.endswith("}") else len(fragment)
        ready, call.pending = "".join(call.pending) + fragment[:safe_length], [fragment[safe_length:]]
        return self._record_and_encode_call_deltas(call, ready) if ready else []

    def end(self, index: int) -> list[Json]:
        call = self._calls[index]
        if self._legacy_functions and self._sent_calls and call is not self._sent_calls[0]:
            return []
        return self._record_and_encode_call_deltas(call, "".join(call.pending))

    def message_fields(self) -> Json:
        """The tool call fields of the complete message."""
        calls = [call.json() for call in self._sent_calls]
        if not calls:
            return {}
        return {"function_call": calls[0]["function"]} if self._legacy_functions else {"tool_calls": calls}

    def _record_and_encode_call_deltas(self, call: _Call, text: str) -> list[Json]:
        entries = []
        if call.position is None:
            call.position = len(self._sent_calls)
            self._sent_calls.append(call)
            entries.append(call.json())
        if text:
            call.sent.append(text)
            entries.append({call.type: {call.field: text}})
        if self._legacy_functions:
            return [{"function_call": entry["function"]} for entry in entries]
        return [{"tool_calls": [{"index": call.position, **entry}]} for entry in entries]
