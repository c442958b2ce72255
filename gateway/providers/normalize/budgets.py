"""Token budgets: for thinking, on models that take a budget instead of an effort, and for the whole answer."""

from gateway.core.rules import Rule
from gateway.providers.planning_state import PlanningState

BUDGETS = {"minimal": 1024, "low": 4096, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 32_768}


def thinking_budget_for(effort: str, limit: int | None, minimum: int) -> int:
    """The output limit covers the thinking too, so half of it is left for the answer."""
    budget = BUDGETS.get(effort, BUDGETS["medium"])
    return max(min(budget, limit // 2) if limit else budget, minimum)


def capped_output_limit(planning: PlanningState, capped: Rule) -> int | None:
    """The client's `max_output_tokens`, if it is set, lowered to the model's limit."""
    requested, maximum = planning.options.max_output_tokens, planning.selection.output_limit
    if requested and maximum and requested > maximum:
        planning.apply_rule(capped, "max_output_tokens")
        return maximum
    return requested
