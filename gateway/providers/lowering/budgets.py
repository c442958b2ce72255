"""Efforts and thinking budgets, each in terms of the other, for providers whose models take only one of them."""

from msgspec.structs import replace

from gateway.core.rules import Rule
from gateway.providers.draft import Draft

BUDGETS = {"none": 0, "minimal": 1024, "low": 4096, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 32768}


def effort_for(draft: Draft, budget_changed: Rule) -> str | None:
    """The model's level that is nearest to the client's effort or, failing that, to its budget."""
    budget, levels = draft.options.thinking_budget, draft.selection.reasoning_levels
    # A negative budget leaves it to the model.
    if budget is not None and budget >= 0:
        if budget or draft.options.effort not in (None, "none"):
            draft.apply(budget_changed, "thinking_budget")
        if draft.options.effort is None:
            enough = next((effort for effort, tokens in BUDGETS.items() if tokens >= budget), "max")
            draft.options = replace(draft.options, effort=enough)
    return draft.effort(levels or ("none",))


def output_limit(draft: Draft, capped: Rule) -> int | None:
    """The client's limit, if it set one, within the model's own."""
    asked, most = draft.options.max_output_tokens, draft.selection.output_limit
    if asked and most and asked > most:
        draft.apply(capped, "max_output_tokens")
        return most
    return asked
