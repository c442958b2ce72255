"""How much the model thinks, and the sampling that it takes beside that."""

from typing import Any

from gateway.providers.anthropic import rules
from gateway.providers.anthropic.models import Traits
from gateway.providers.normalize.budgets import budget_for
from gateway.providers.plan_builder import PlanBuilder

Json = dict[str, Any]

MIN_BUDGET = 1024


def thinking(builder: PlanBuilder, limit: int, *, forced: bool, bare_loop: bool) -> tuple[Json | None, str | None]:
    """The `thinking` field and the effort. `bare_loop` is an open tool loop that did not begin with thinking."""
    traits, budget = builder.selection.traits_as(Traits), builder.options.thinking_budget
    if budget:
        if traits.thinking == "budget" or not (forced or bare_loop):
            if builder.options.effort:
                builder.apply(rules.THINKING, "effort")  # The budget says more.
            return _on_budget(builder, budget, limit - 1, "thinking_budget", forced=forced, bare_loop=bare_loop), None
        builder.apply(rules.THINKING, "thinking_budget")
    effort = builder.effort(builder.selection.reasoning_levels or ("none",))
    if effort == "none":
        return {"type": traits.thinking_off} if traits.thinks_unasked else None, None
    if not (effort or budget or traits.thinks_unasked):
        return None, None
    if traits.thinking == "budget":
        share = budget_for(effort or "medium", limit, MIN_BUDGET)
        return _on_budget(builder, share, limit - 1, "effort", forced=forced, bare_loop=bare_loop), None
    # Newer models show no thinking unless asked, and put their remarks between calls into it.
    return {"type": "adaptive", "display": "summarized"}, effort


def _on_budget(
    builder: PlanBuilder, budget: int, most: int, option: str, *, forced: bool, bare_loop: bool
) -> Json | None:
    if bare_loop:
        builder.apply(rules.THINKING_PAUSED)
        return None
    fitted = None if forced or most < MIN_BUDGET else min(max(budget, MIN_BUDGET), most)
    if fitted != budget:
        builder.apply(rules.THINKING, option)
    return {"type": "enabled", "budget_tokens": fitted} if fitted else None


def sampling(builder: PlanBuilder, *, thinks: bool) -> Json:
    takes = "none" if thinks else builder.selection.traits_as(Traits).sampling
    fields: Json = {}
    for name, value in (("temperature", builder.options.temperature), ("top_p", builder.options.top_p)):
        if value is None or value == 1:  # The default.
            continue
        refused = takes == "none" or (takes == "one" and fields)
        if refused or value > 1:
            builder.apply(rules.SAMPLING, name)
        else:
            fields[name] = value
    return fields
