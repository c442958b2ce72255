"""The rules of the stateful API."""

from gateway.core.rules import REPAIR, Rule

TRUNCATED = Rule(
    "history.truncated",
    REPAIR,
    'The history was too long for `truncation: "auto"` or for a summary, so its oldest turns go.',
)
