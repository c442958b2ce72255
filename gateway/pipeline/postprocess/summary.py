"""Compaction on any route: the selected model is asked for a summary, and its text becomes one `CompactionDelta`."""

from msgspec.structs import replace

from gateway.core.delta import CompactionDelta, Delta, Failure, Finish, FinishReason, TextDelta, Usage
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.turn import Message, Text, ToolChoice, Turn
from gateway.core.turn_parts import without_state

_REQUEST = """\
The conversation above is about to be replaced by a summary, and you will go on with nothing but that summary. Write \
it now, in the conversation's language. Keep what the user asked for and every constraint they set, what was done and \
decided, what was learnt, what failed, and what is still to do. Keep file paths, names, commands and figures exactly. \
Reply with the summary alone."""


def build_summary_turn(turn: Turn) -> Turn:
    # State may be bound to the tools, which this request leaves out.
    return replace(
        turn,
        messages=[*without_state(turn).messages, Message("user", [Text(_REQUEST)], turn.path_of("messages"))],
        tools=[],
        choice=ToolChoice("none"),
        options=replace(turn.options, output_format=None, stop=None),
    )


class SummaryToCompactionDelta:
    def __init__(self) -> None:
        self._pieces: list[str] = []

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        passed: list[Delta] = []
        for delta in deltas:
            match delta:
                case TextDelta(text):
                    self._pieces.append(text)
                # The summary will be the only copy of the history, so a partial or empty one is not accepted.
                case Finish(FinishReason.STOP) if summary := "".join(self._pieces).strip():
                    passed += (CompactionDelta(summary), delta)
                case Finish(FinishReason.STOP):
                    passed.append(
                        Failure(GatewayError(ErrorCode.PROVIDER_FAILURE, "The model wrote no summary. Try again."))
                    )
                case Usage() | Finish() | Failure():
                    passed.append(delta)
        return passed
