"""Builds the `tools` and `tool_choice` fields for Anthropic."""

from typing import Any

from gateway.core import rules
from gateway.core.turn import HostedTool
from gateway.providers.anthropic import rules as anthropic_rules
from gateway.providers.anthropic import schema
from gateway.providers.anthropic.models import Traits
from gateway.providers.normalize.conversation import Conversation, Function
from gateway.providers.normalize.hosted_options import HostedRules, unsupported_max_tool_calls_error
from gateway.providers.normalize.tools import report_unenforced_constraints
from gateway.providers.planning_state import PlanningState

Json = dict[str, Any]

# Each hosted tool has several dated versions. These are the ones that every model accepts.
HOSTED = {
    "web_search": {"type": "web_search_20250305", "name": "web_search"},
    "url_content_extraction": {"type": "web_fetch_20250910", "name": "web_fetch"},
    "code_interpreter": {"type": "code_execution_20250825", "name": "code_execution"},
}
HOSTED_RULES = HostedRules(
    dict.fromkeys(HOSTED, ()) | {"web_search": ("filters", "blocked_domains", "user_location")},
    capped=("web_search", "url_content_extraction"),
)
MAX_STRICT_TOOLS = 20


def deferred_function_names(conversation: Conversation, planning: PlanningState) -> set[str]:
    """The functions that are sent with `defer_loading`. They are not part of the prefix that is cached and signed."""
    if not planning.selection.traits_as(Traits).deferred_tools:
        return set()
    names = {function.name for function in conversation.functions if function.source.deferred}
    names.discard(conversation.choice.function)
    return names if len(names) < len(conversation.functions) else set()  # At least one tool must be loaded.


def encode_functions(
    offered: list[Function], deferred: set[str], planning: PlanningState, output: schema.ReducedSchema | None
) -> list[Json]:
    """Function definitions. Tools keep `strict`, in order, while they and the output schema fit Anthropic's limits."""
    traits = planning.selection.traits_as(Traits)
    reduce_schema = schema.for_tool_in_standard_keywords if traits.standard_keywords_only else schema.for_tool
    strict, optional, unions = (0, output.optional, output.unions) if output else (0, 0, 0)
    report_unenforced_constraints(offered, planning, strict=False)
    tools: list[Json] = []
    for function in offered:
        reduced = reduce_schema(function.schema)
        tool: Json = {"name": function.name, "description": function.description, "input_schema": reduced.schema}
        if function.name in deferred:
            tool["defer_loading"] = True
        tools.append(tool)
        if reduced.weakened:
            planning.apply_rule(anthropic_rules.SCHEMA_REDUCED, f"{function.source.path}.parameters")
        if not function.source.strict:
            continue
        may_be_strict = traits.enforces_schemas and not reduced.weakened and strict < MAX_STRICT_TOOLS
        enforced = schema.reduce_to_enforceable(bytes(reduced.schema)) if may_be_strict else None
        if (
            enforced
            and optional + enforced.optional <= schema.MAX_OPTIONAL
            and unions + enforced.unions <= schema.MAX_UNIONS
        ):
            strict, optional, unions = strict + 1, optional + enforced.optional, unions + enforced.unions
            tool |= {"input_schema": enforced.schema, "strict": True}
            if enforced.weakened:
                planning.apply_rule(anthropic_rules.SCHEMA_REDUCED, f"{function.source.path}.parameters")
        else:
            planning.apply_rule(rules.STRICT, f"{function.source.path}.strict")
    return tools


def encode_hosted_tools(offered: list[HostedTool], planning: PlanningState) -> list[Json]:
    tools = [_encode_hosted_tool(tool) for tool in offered]
    if tools and (max_calls := planning.options.max_tool_calls):
        if len(tools) > 1:
            raise unsupported_max_tool_calls_error(
                planning.turn
            )  # Anthropic has a limit for each tool, but none for the total.
        tools[0]["max_uses"] = max_calls
    return tools


def _encode_hosted_tool(tool: HostedTool) -> Json:
    definition: Json = {**HOSTED[tool.name]}
    if domains := (tool.options.get("filters") or {}).get("allowed_domains"):
        definition["allowed_domains"] = domains
    if domains := tool.options.get("blocked_domains"):
        definition["blocked_domains"] = domains
    location = tool.options.get("user_location") or {}
    if location := {key: location[key] for key in ("city", "region", "country", "timezone") if location.get(key)}:
        definition["user_location"] = {"type": "approximate", **location}
    return definition


def forced_tool_name(conversation: Conversation) -> str | None:
    choice = conversation.choice
    return HOSTED[choice.hosted]["name"] if choice.hosted else choice.function


def encode_tool_choice(conversation: Conversation, planning: PlanningState, *, forced: bool) -> Json:
    if conversation.choice.mode == "none":
        return {"type": "none"}
    name = forced_tool_name(conversation)
    choice: Json = {"type": "auto"} if not forced else {"type": "tool", "name": name} if name else {"type": "any"}
    if planning.options.parallel_calls is False:
        choice["disable_parallel_tool_use"] = True
    return choice
