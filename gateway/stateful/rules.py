"""The rules of the stateful API."""

from gateway.core.rules import REPAIR, Rule

TRUNCATED = Rule(
    "history.truncated", REPAIR, 'The history was too long, and `truncation: "auto"` drops its oldest turns.'
)
