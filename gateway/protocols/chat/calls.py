"""The tool calls of one reply, as the deltas of its chunks.

Chat has no event that says a call is whole. Clients run one as soon as its arguments parse, or as soon as the next one
begins. So the first call streams short of its closing brace, and all else waits for `CallEnd`, which a call that was
cut off never gets.
"""

from gateway.core.turn import CallKind
from gateway.protocols.base import Json


class _Call:
    def __init__(self, call_id: str, name: str, kind: CallKind | None) -> None:
        self.id = call_id
        self.name = name
        self.type, self.field = ("custom", "input") if kind is CallKind.FREEFORM else ("function", "arguments")
        self.held: list[str] = []
        self.sent: list[str] = []
        self.position: int | None = None  # Among the calls that the client has seen.

    def json(self) -> Json:
        return {"id": self.id, "type": self.type, self.type: {"name": self.name, self.field: "".join(self.sent)}}


class Calls:
    def __init__(self, *, older_form: bool) -> None:
        self._older_form = older_form
        self._calls: dict[int, _Call] = {}
        self._shown: list[_Call] = []
        self._live: _Call | None = None

    @property
    def finish_reason(self) -> str:
        """Of a reply that the model ended by itself."""
        return "stop" if not self._shown else "function_call" if self._older_form else "tool_calls"

    def start(self, index: int, call_id: str, name: str, kind: CallKind | None) -> None:
        call = self._calls[index] = _Call(call_id, name, kind)
        # Any part of a freeform call's text would pass for the whole of it.
        if len(self._calls) == 1 and kind is not CallKind.FREEFORM:
            self._live = call

    def extend(self, index: int, fragment: str) -> list[Json]:
        call = self._calls[index]
        solid = fragment.rstrip()
        if call is not self._live or not solid:
            call.held.append(fragment)
            return []
        safe = len(solid) - 1 if solid.endswith("}") else len(fragment)
        ready, call.held = "".join(call.held) + fragment[:safe], [fragment[safe:]]
        return self._send(call, ready) if ready else []

    def end(self, index: int) -> list[Json]:
        call = self._calls[index]
        if self._older_form and self._shown and call is not self._shown[0]:
            return []
        return self._send(call, "".join(call.held))

    def fields(self) -> Json:
        """Those of the whole message."""
        calls = [call.json() for call in self._shown]
        if not calls:
            return {}
        return {"function_call": calls[0]["function"]} if self._older_form else {"tool_calls": calls}

    def _send(self, call: _Call, text: str) -> list[Json]:
        entries = []
        if call.position is None:
            call.position = len(self._shown)
            self._shown.append(call)
            entries.append(call.json())
        if text:
            call.sent.append(text)
            entries.append({call.type: {call.field: text}})
        if self._older_form:
            return [{"function_call": entry["function"]} for entry in entries]
        return [{"tool_calls": [{"index": call.position, **entry}]} for entry in entries]
