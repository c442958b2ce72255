"""The rules for fields that only the Gemini API has."""

from gateway.core.rules import BOOKKEEPING, LOSS, Rule

SAFETY_SETTINGS = Rule(
    "safety_settings.ignored", LOSS, "The request turns a content filter off, but the provider's own filters stay on."
)
RESULT_SCHEMA = Rule(
    "tool.result_schema_ignored", BOOKKEEPING, "The model sees a function's result, but not the schema of that result."
)
