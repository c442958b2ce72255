"""The rules for what only Chat Completions can ask."""

from gateway.core.rules import BOOKKEEPING, LOSS, Rule

NOT_STORED = Rule("completion.not_stored", BOOKKEEPING, "A chat completion is never stored, and nor is its metadata.")
PREDICTION = Rule("prediction.ignored", BOOKKEEPING, "A predicted output only makes the same answer come sooner.")
OLDER_FUNCTIONS = Rule(
    "functions.first_call_only", LOSS, "Unlike `tools`, `functions` has room for one call and for no provider state."
)
