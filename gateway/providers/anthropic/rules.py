"""Adjustment rules that are specific to Anthropic."""

from gateway.core.rules import BOOKKEEPING, LOSS, REPAIR, Rule

SCHEMA_REDUCED = Rule(
    "anthropic.schema_reduced",
    LOSS,
    "Anthropic does not accept part of the schema, so that part is moved to the description.",
)
FORMAT_AS_TEXT = Rule(
    "anthropic.format_as_text", LOSS, "Anthropic cannot enforce this output format, so the system prompt asks for it."
)
SAMPLING = Rule(
    "anthropic.sampling_adjusted",
    LOSS,
    "The sampling parameter is not sent: the model never accepts it, rejects it while thinking, or "
    "rejects values above 1.",
)
THINKING = Rule(
    "anthropic.thinking_adjusted",
    LOSS,
    "Thinking is adjusted or turned off, because the model does not accept this budget, or cannot think "
    "with a forced tool call or a low output limit.",
)
THINKING_PAUSED = Rule(
    "anthropic.thinking_paused", REPAIR, "Thinking stays off until the end of a tool loop that began without it."
)
OUTPUT_CAPPED = Rule(
    "anthropic.output_limit_capped", BOOKKEEPING, "The output token limit is lowered to the model's maximum."
)
