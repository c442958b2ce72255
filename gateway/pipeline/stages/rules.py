"""The rules of the stateful API."""

from gateway.core.rules import REPAIR, Rule

TRUNCATED = Rule(
    "history.truncated",
    REPAIR,
    'The history was too long for `truncation: "auto"`, so its oldest turns go.',
)
SUPERSEDED = Rule(
    "history.superseded", REPAIR, "Under `context_management` a compaction stands for the items before it."
)
