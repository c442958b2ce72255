"""The rules for fields that only Chat Completions has."""

from gateway.core.rules import BOOKKEEPING, LOSS, Rule

NOT_STORED = Rule("completion.not_stored", BOOKKEEPING, "Chat completions and their metadata are never stored.")
PREDICTION = Rule("prediction.ignored", BOOKKEEPING, "A predicted output affects only the speed, not the answer.")
LEGACY_FUNCTIONS = Rule(
    "functions.first_call_only", LOSS, "Unlike `tools`, `functions` can return only one call, and no provider state."
)
