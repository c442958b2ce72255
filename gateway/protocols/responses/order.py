"""The order of a stream's events, as a state machine.

A response is one machine, and each of its output items is another, chosen by the item's type. The two tables below
define them: a state lists the events that may happen in it, and the state that each leads to. Three rules connect
the machines:

  - an item's events happen only while the response is running;
  - items are added with the indexes 0, 1, 2 and so on;
  - `response.completed` needs every item done. A failed or incomplete response may leave some open, which is how a
    call that was cut off never gets the event on which Codex would run it.

Every event gets its number from `EventStateMachine.advance`, so a writer cannot send an unchecked event.
"""

from gateway.protocols.base import OrderError, next_state

NEW, RUNNING, ENDED = "new", "running", "ended"

RESPONSE = {
    NEW: {"response.created": RUNNING},
    RUNNING: {
        "response.in_progress": RUNNING,
        "response.completed": ENDED,
        "response.incomplete": ENDED,
        "response.failed": ENDED,
    },
    ENDED: {},
}

ADDED, DONE = "response.output_item.added", "response.output_item.done"
OPEN, CLOSED = "open", "closed"  # An item is open once added, and closed once done.

ITEMS = {
    "message": {
        OPEN: {"response.content_part.added": "new part", DONE: CLOSED},
        "new part": {"response.output_text.delta": "text", "response.refusal.delta": "refusal"},
        "text": {
            "response.output_text.delta": "text",
            "response.output_text.annotation.added": "text",
            "response.output_text.done": "part complete",
        },
        "refusal": {"response.refusal.delta": "refusal", "response.refusal.done": "part complete"},
        "part complete": {"response.content_part.done": OPEN},
    },
    "reasoning": {
        OPEN: {"response.reasoning_summary_part.added": "text", DONE: CLOSED},
        "text": {
            "response.reasoning_summary_text.delta": "text",
            "response.reasoning_summary_text.done": "part complete",
        },
        "part complete": {"response.reasoning_summary_part.done": OPEN},
    },
    "function_call": {
        OPEN: {"response.function_call_arguments.delta": OPEN, "response.function_call_arguments.done": "complete"},
        "complete": {DONE: CLOSED},
    },
    "custom_tool_call": {
        OPEN: {"response.custom_tool_call_input.delta": OPEN, "response.custom_tool_call_input.done": "complete"},
        "complete": {DONE: CLOSED},
    },
    "tool_search_call": {OPEN: {DONE: CLOSED}},
    "compaction": {OPEN: {DONE: CLOSED}},
    "web_search_call": {
        OPEN: {"response.web_search_call.in_progress": "started"},
        "started": {"response.web_search_call.searching": "working"},
        "working": {"response.web_search_call.completed": "complete", DONE: CLOSED},
        "complete": {DONE: CLOSED},
    },
    "code_interpreter_call": {
        OPEN: {"response.code_interpreter_call.in_progress": "started"},
        "started": {"response.code_interpreter_call.interpreting": "working"},
        "working": {"response.code_interpreter_call.completed": "complete", DONE: CLOSED},
        "complete": {DONE: CLOSED},
    },
    "image_generation_call": {
        OPEN: {"response.image_generation_call.in_progress": "started"},
        "started": {"response.image_generation_call.generating": "working"},
        "working": {"response.image_generation_call.completed": "complete", DONE: CLOSED},
        "complete": {DONE: CLOSED},
    },
}


class EventStateMachine:
    def __init__(self) -> None:
        self.state = NEW
        self._count = 0
        self._types: list[str] = []
        self._states: list[str] = []

    def advance(self, event: str, index: int | None = None, item_type: str = "") -> int:
        """Check the event and return its `sequence_number`. Item events need `index`; the first, `item_type` too."""
        if index is None:
            if event == "response.completed" and any(state != CLOSED for state in self._states):
                raise OrderError("response.completed with an item that is not done")
            self.state = next_state(RESPONSE, self.state, event)
        elif self.state != RUNNING:
            raise OrderError(f"{event} while the response is {self.state}")
        elif event == ADDED and index == len(self._states) and item_type in ITEMS:
            self._types.append(item_type)
            self._states.append(OPEN)
        elif 0 <= index < len(self._states):
            self._states[index] = next_state(ITEMS[self._types[index]], self._states[index], event)
        else:
            raise OrderError(f"{event} for an item that was not added")
        self._count += 1
        return self._count - 1
