"""The rules of the stateful API."""

from gateway.core.rules import REPAIR, Rule

TRUNCATED = Rule(
    "history.truncated",
    REPAIR,
    'The history was too long for `truncation: "auto"`, so its oldest turns are left out.',
)
SUPERSEDED = Rule("history.superseded", REPAIR, "Under `context_management` a compaction replaces the items before it.")
