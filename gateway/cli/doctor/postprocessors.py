"""Postprocessors that run before the gateway's own. They help to tell a model's error from a gateway's fault."""

from gateway.cli.doctor.tools import ToolCall, find_failed_check
from gateway.core.delta import ArgumentsDelta, CallStart, Delta, Finish, FinishReason
from gateway.core.ids import new_id


class CallRecorder:
    """Records the tool calls as the model made them."""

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
    """Replaces the reply's calls with one bad call. A good model makes none, so the validator would not be tested."""

    def __init__(self, name: str, arguments: str) -> None:
        super().__init__()
        self._bad_call = ToolCall(new_id("call"), name, arguments)
        self.expected_check = find_failed_check(self._bad_call)
        self.injected = False

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        output: list[Delta] = []
        for delta in super().__call__(deltas):
            if isinstance(delta, Finish):
                model_call = next(
                    (call for call in self.calls.values() if find_failed_check(call) == self.expected_check), None
                )
                call, self.injected = model_call or self._bad_call, model_call is None
                output += (
                    CallStart(0, call.id, call.name),
                    ArgumentsDelta(0, call.arguments),
                    Finish(FinishReason.STOP),
                )
            elif not isinstance(delta, CallStart | ArgumentsDelta):
                output.append(delta)
        return output
