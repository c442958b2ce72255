"""The order of a stream's parts and of its end, as a state machine.

Gemini CLI runs every `functionCall` that it receives, however the stream ends. So calls are written only after the
provider has finished, in the chunk that has the finish reason, and an error can never follow one.
"""

from gateway.protocols.base import next_state

STREAMING, CALLING, ENDED = "streaming", "calling", "ended"

# Each state lists the events that may happen in it, and the state that each leads to.
STREAM = {
    STREAMING: {"thought": STREAMING, "content": STREAMING, "call": CALLING, "finish": ENDED, "error": ENDED},
    CALLING: {"content": CALLING, "call": CALLING, "finish": ENDED},
    ENDED: {},
}


class EventStateMachine:
    def __init__(self) -> None:
        self.state = STREAMING

    def advance(self, event: str) -> None:
        self.state = next_state(STREAM, self.state, event)
