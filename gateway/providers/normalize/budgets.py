"""Budgets of tokens: for thinking, where a model takes no effort, and for the whole answer."""

from gateway.core.rules import Rule
from gateway.providers.plan_builder import PlanBuilder

BUDGETS = {"minimal": 1024, "low": 4096, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 32_768}


def budget_for(effort: str, limit: int | None, least: int) -> int:
    """The output limit covers the thinking too, so half of it is left for the answer."""
    budget = BUDGETS.get(effort, BUDGETS["medium"])
    return max(min(budget, limit // 2) if limit else budget, least)


def output_limit(builder: PlanBuilder, capped: Rule) -> int | None:
    """The client's limit, if it set one, within the model's own."""
    asked, most = builder.options.max_output_tokens, builder.selection.output_limit
    if asked and most and asked > most:
        builder.apply(capped, "max_output_tokens")
        return most
    return asked
