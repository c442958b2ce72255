"""Stages that the doctor puts between a provider's reader and the gateway's own, to tell whose doing a result is."""

from gateway.cli.doctor.tools import ToolCall, failed_check
from gateway.core.delta import ArgumentsDelta, CallStart, Delta, Finish, FinishReason
from gateway.core.ids import new_id


class CallRecorder:
    """Notes the calls as the model made them."""

    def __init__(self) -> None:
        self.calls: dict[int, ToolCall] = {}

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        for delta in deltas:
            match delta:
                case CallStart(index, call_id, name):
                    self.calls[index] = ToolCall(call_id, name, "")
                case ArgumentsDelta(index, fragment) if index in self.calls:
                    self.calls[index].arguments += fragment
        return deltas


class BadCallInjector(CallRecorder):
    """Ends the reply with one bad call. A good model makes none when asked, and the validator would go untried."""

    def __init__(self, name: str, arguments: str) -> None:
        super().__init__()
        self._bad = ToolCall(new_id("call"), name, arguments)
        self.flaw = failed_check(self._bad)
        self.planted = False

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        passed: list[Delta] = []
        for delta in super().__call__(deltas):
            if isinstance(delta, Finish):
                own = next((call for call in self.calls.values() if failed_check(call) == self.flaw), None)
                call, self.planted = own or self._bad, own is None
                passed += (
                    CallStart(0, call.id, call.name),
                    ArgumentsDelta(0, call.arguments),
                    Finish(FinishReason.STOP),
                )
            elif not isinstance(delta, CallStart | ArgumentsDelta):
                passed.append(delta)
        return passed
