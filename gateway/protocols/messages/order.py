"""The order of a Messages stream's events, as a state machine.

Each state lists the events that may happen in it, and the state that each leads to. A block's start is named by the
block's type, and a delta by its own type. Only one block is open at a time.

An `error` may come inside a block, which then gets no `content_block_stop`. Claude Code keeps only the blocks that
have stopped, so it never keeps half of one.
"""

NEW, BETWEEN_BLOCKS, ENDED = "new", "between blocks", "ended"
_STOP = {"content_block_stop": BETWEEN_BLOCKS}

STATES = {
    NEW: {"message_start": BETWEEN_BLOCKS},
    BETWEEN_BLOCKS: {
        "text": "text",
        "thinking": "thinking",
        "tool_use": "call",
        "server_tool_use": "call",
        "web_search_tool_result": "complete",
        "message_delta": "finished",
        "ping": BETWEEN_BLOCKS,
        "error": ENDED,
    },
    "text": {"text_delta": "text", "citations_delta": "text", "ping": "text", "error": ENDED, **_STOP},
    "thinking": {
        "thinking_delta": "thinking",
        "signature_delta": "complete",
        "ping": "thinking",
        "error": ENDED,
        **_STOP,
    },
    "call": {"input_json_delta": "complete"},
    "complete": _STOP,
    "finished": {"message_stop": ENDED},
    ENDED: {},
}
