"""The rules that only Gemini needs."""

from gateway.core.rules import BOOKKEEPING, LOSS, Rule

SCHEMA_REDUCED = Rule(
    "gemini.schema_reduced", LOSS, "Gemini cannot enforce a part of the schema, so that is described."
)
FORMAT_AS_TEXT = Rule(
    "gemini.format_as_text", LOSS, "The model cannot enforce JSON beside tools, so the system text asks for it."
)
SERIAL_AS_TEXT = Rule(
    "gemini.serial_calls_as_text",
    LOSS,
    "Gemini cannot turn parallel calls off, so the system text asks for one at a time.",
)
THINKING = Rule("gemini.thinking_adjusted", LOSS, "The model cannot think on that budget, so the nearest one is used.")
OUTPUT_CAPPED = Rule("gemini.output_limit_capped", BOOKKEEPING, "The model cannot write more than its own limit.")
