"""The rules that only Chat Completions servers need."""

from gateway.core.rules import LOSS, REPAIR, Rule

REASONING_OFF = Rule(
    "openai_chat.reasoning_off", LOSS, "The model cannot reason beside these tools or this choice, so it does not."
)
PARALLEL_CALLS = Rule(
    "openai_chat.parallel_calls_unenforced", LOSS, "The server has no switch that holds a reply to one call."
)
FORMAT_DESCRIBED = Rule(
    "openai_chat.format_described", LOSS, "The server cannot enforce the output format, so the model reads it instead."
)
ROLE_ORDER = Rule(
    "openai_chat.turn_inserted", REPAIR, "The chat template refuses these two roles in a row, so a word parts them."
)
