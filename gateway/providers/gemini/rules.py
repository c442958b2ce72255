"""Adjustment rules that are specific to Gemini."""

from gateway.core.rules import BOOKKEEPING, LOSS, Rule

SCHEMA_REDUCED = Rule(
    "gemini.schema_reduced", LOSS, "Gemini cannot enforce part of the schema, so that part is moved to the description."
)
FORMAT_AS_TEXT = Rule(
    "gemini.format_as_text",
    LOSS,
    "The model cannot combine JSON output with tools, so the system prompt asks for JSON.",
)
SERIAL_CALLS_AS_TEXT = Rule(
    "gemini.serial_calls_as_text",
    LOSS,
    "Gemini cannot turn off parallel tool calls, so the system prompt asks for one call at a time.",
)
THINKING = Rule(
    "gemini.thinking_adjusted",
    LOSS,
    "The model does not accept this thinking budget, so the nearest allowed one is used.",
)
OUTPUT_CAPPED = Rule(
    "gemini.output_limit_capped", BOOKKEEPING, "The output token limit is lowered to the model's maximum."
)
SAMPLING = Rule(
    "gemini.sampling_ignored", LOSS, "The model ignores temperature, top_p and top_k, so they are not sent."
)
