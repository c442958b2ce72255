"""Chooses the thinking settings, and the sampling parameters that the model accepts with them."""

from typing import Any

from gateway.providers.anthropic import rules
from gateway.providers.anthropic.models import Traits
from gateway.providers.normalize.budgets import thinking_budget_for
from gateway.providers.planning_state import PlanningState

Json = dict[str, Any]

MIN_BUDGET = 1024


def encode_thinking_and_effort(
    planning: PlanningState, limit: int, *, forced: bool, loop_without_thinking: bool
) -> tuple[Json | None, str | None]:
    """Returns the `thinking` field and the effort.

    `loop_without_thinking` is true during a tool loop that began without a thinking block.
    """
    traits, budget = planning.selection.traits_as(Traits), planning.options.thinking_budget
    if budget:
        if traits.thinking == "budget" or not (forced or loop_without_thinking):
            if planning.options.effort:
                planning.apply_rule(rules.THINKING, "effort")  # The budget is more precise than the effort.
            return _encode_budget_thinking_if_allowed(
                planning,
                budget,
                limit - 1,
                "thinking_budget",
                forced=forced,
                loop_without_thinking=loop_without_thinking,
            ), None
        planning.apply_rule(rules.THINKING, "thinking_budget")
    effort = planning.nearest_supported_effort(planning.selection.reasoning_levels or ("none",))
    if effort == "none":
        return {"type": traits.thinking_off} if traits.thinks_unasked else None, None
    if not (effort or budget or traits.thinks_unasked):
        return None, None
    if traits.thinking == "budget":
        effort_budget = thinking_budget_for(effort or "medium", limit, MIN_BUDGET)
        return _encode_budget_thinking_if_allowed(
            planning, effort_budget, limit - 1, "effort", forced=forced, loop_without_thinking=loop_without_thinking
        ), None
    # Newer models hide thinking by default, and it includes their comments between tool calls.
    return {"type": "adaptive", "display": "summarized"}, effort


def _encode_budget_thinking_if_allowed(
    planning: PlanningState, budget: int, max_budget: int, option: str, *, forced: bool, loop_without_thinking: bool
) -> Json | None:
    if loop_without_thinking:
        planning.apply_rule(rules.THINKING_PAUSED)
        return None
    clamped = None if forced or max_budget < MIN_BUDGET else min(max(budget, MIN_BUDGET), max_budget)
    if clamped != budget:
        planning.apply_rule(rules.THINKING, option)
    return {"type": "enabled", "budget_tokens": clamped} if clamped else None


def encode_sampling_options(planning: PlanningState, *, thinks: bool) -> Json:
    accepted = "none" if thinks else planning.selection.traits_as(Traits).sampling
    fields: Json = {}
    for name, value in (("temperature", planning.options.temperature), ("top_p", planning.options.top_p)):
        if value is None or value == 1:  # 1 is Anthropic's default.
            continue
        is_rejected = accepted == "none" or (accepted == "one" and fields)
        if is_rejected or value > 1:
            planning.apply_rule(rules.SAMPLING, name)
        else:
            fields[name] = value
    if (top_k := planning.options.top_k) is not None:
        if accepted == "none":
            planning.apply_rule(rules.SAMPLING, "top_k")
        else:
            fields["top_k"] = top_k
    return fields
