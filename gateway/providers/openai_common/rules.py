"""Adjustment rules shared by both OpenAI APIs."""

from gateway.core.rules import LOSS, Rule

SAMPLING = Rule(
    "openai.sampling_ignored",
    LOSS,
    "The model does not accept sampling parameters while it reasons, so they are not sent.",
)
FORMAT_NOT_STRICT = Rule(
    "openai.format_not_strict",
    LOSS,
    "OpenAI cannot enforce this output schema, so it is sent with strict: false and the gateway checks the answer.",
)
OUTPUT_CAP = Rule(
    "openai.output_cap_fitted",
    LOSS,
    "The output token limit is outside the model's range, so the nearest allowed value is used.",
)
