"""The rules that both of OpenAI's APIs need."""

from gateway.core.rules import LOSS, Rule

SAMPLING = Rule("openai.sampling_ignored", LOSS, "The model takes no sampling parameters while it reasons.")
LOOSE_FORMAT = Rule(
    "openai.format_not_strict", LOSS, "The output schema is not one that OpenAI can enforce, so it only guides."
)
OUTPUT_CAP = Rule("openai.output_cap_fitted", LOSS, "The model takes no such output cap, so the nearest one is used.")
