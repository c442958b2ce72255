"""The rules that only Anthropic needs."""

from gateway.core.rules import BOOKKEEPING, LOSS, REPAIR, Rule

SCHEMA_REDUCED = Rule("anthropic.schema_reduced", LOSS, "Anthropic refuses a part of the schema, so that is described.")
FORMAT_AS_TEXT = Rule(
    "anthropic.format_as_text", LOSS, "Anthropic cannot enforce this output format, so the system text asks for it."
)
SAMPLING = Rule(
    "anthropic.sampling_adjusted", LOSS, "The model refuses this sampling setting: always, while thinking, or above 1."
)
THINKING = Rule(
    "anthropic.thinking_adjusted",
    LOSS,
    "The model cannot think on that budget, or beside a forced call or a low limit.",
)
THINKING_PAUSED = Rule(
    "anthropic.thinking_paused", REPAIR, "A tool loop that began without thinking has to end without it."
)
OUTPUT_CAPPED = Rule("anthropic.output_limit_capped", BOOKKEEPING, "The model cannot write more than its own limit.")
