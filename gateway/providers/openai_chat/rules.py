"""Adjustment rules that are specific to Chat Completions servers."""

from gateway.core.rules import LOSS, REPAIR, Rule

REASONING_OFF = Rule(
    "openai_chat.reasoning_off",
    LOSS,
    "The model cannot reason with these tools or this tool_choice, so reasoning is turned off.",
)
PARALLEL_CALLS = Rule(
    "openai_chat.parallel_calls_unenforced", LOSS, "The server has no parameter that limits a reply to one tool call."
)
FORMAT_DESCRIBED = Rule(
    "openai_chat.format_described",
    LOSS,
    "The server cannot enforce the output format, so the system prompt describes it.",
)
ROLE_ORDER = Rule(
    "openai_chat.turn_inserted",
    REPAIR,
    "The chat template does not allow this order of roles, so a short message is inserted.",
)
