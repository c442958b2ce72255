"""The rules that admission applies by itself, on any route."""

from gateway.core.rules import LOSS, Rule

BUDGET_AS_EFFORT = Rule(
    "thinking.budget_as_effort",
    LOSS,
    "The route does not accept a thinking budget, so a reasoning effort is sent instead.",
)
PATTERN_UNCHECKED = Rule(
    "tool.pattern_unchecked", LOSS, "A pattern with look-around, a back-reference or a count over 999 is not checked."
)
