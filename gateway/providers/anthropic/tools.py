"""The tools of a request, and the choice among them."""

from typing import Any

from gateway.core import rules
from gateway.core.turn import HostedTool
from gateway.providers.anthropic import rules as own_rules
from gateway.providers.anthropic import schema
from gateway.providers.anthropic.models import Traits
from gateway.providers.normalize.conversation import Conversation, Function
from gateway.providers.normalize.hosted_options import HostedRules, unsupported_cap
from gateway.providers.normalize.tools import report_unenforced
from gateway.providers.plan_builder import PlanBuilder

Json = dict[str, Any]

# Of each tool's dated types, the one that every model takes.
HOSTED = {
    "web_search": {"type": "web_search_20250305", "name": "web_search"},
    "url_content_extraction": {"type": "web_fetch_20250910", "name": "web_fetch"},
    "code_interpreter": {"type": "code_execution_20250825", "name": "code_execution"},
}
HOSTED_RULES = HostedRules(
    dict.fromkeys(HOSTED, ()) | {"web_search": ("filters", "user_location")},
    capped=("web_search", "url_content_extraction"),
)
_MAX_STRICT = 20


def functions(offered: list[Function], builder: PlanBuilder, output: schema.ReducedSchema | None) -> list[Json]:
    """`strict` is passed on for as many tools, in order, as fit Anthropic's limits beside the output's schema."""
    traits = builder.selection.traits_as(Traits)
    lower = schema.for_tool_in_standard_keywords if traits.standard_keywords_only else schema.for_tool
    strict, optional, unions = (0, output.optional, output.unions) if output else (0, 0, 0)
    report_unenforced(offered, builder, strict=False)
    tools: list[Json] = []
    for function in offered:
        lowered = lower(function.schema)
        tool: Json = {"name": function.name, "description": function.description, "input_schema": lowered.schema}
        tools.append(tool)
        if lowered.weakened:
            builder.apply(own_rules.SCHEMA_REDUCED, f"{function.source.path}.parameters")
        if not function.source.strict:
            continue
        may = traits.enforces_schemas and not lowered.weakened and strict < _MAX_STRICT
        held = schema.enforceable(bytes(lowered.schema)) if may else None
        if held and optional + held.optional <= schema.MAX_OPTIONAL and unions + held.unions <= schema.MAX_UNIONS:
            strict, optional, unions = strict + 1, optional + held.optional, unions + held.unions
            tool |= {"input_schema": held.schema, "strict": True}
            if held.weakened:
                builder.apply(own_rules.SCHEMA_REDUCED, f"{function.source.path}.parameters")
        else:
            builder.apply(rules.STRICT, f"{function.source.path}.strict")
    return tools


def hosted(offered: list[HostedTool], builder: PlanBuilder) -> list[Json]:
    tools = [_hosted(tool) for tool in offered]
    if tools and (most := builder.options.max_tool_calls):
        if len(tools) > 1:
            raise unsupported_cap()  # Anthropic limits each tool by itself, and not their sum.
        tools[0]["max_uses"] = most
    return tools


def _hosted(tool: HostedTool) -> Json:
    spelt: Json = {**HOSTED[tool.name]}
    if domains := (tool.options.get("filters") or {}).get("allowed_domains"):
        spelt["allowed_domains"] = domains
    place = tool.options.get("user_location") or {}
    if place := {key: place[key] for key in ("city", "region", "country", "timezone") if place.get(key)}:
        spelt["user_location"] = {"type": "approximate", **place}
    return spelt


def forced_name(conversation: Conversation) -> str | None:
    choice = conversation.choice
    return HOSTED[choice.hosted]["name"] if choice.hosted else choice.function


def tool_choice(conversation: Conversation, builder: PlanBuilder, *, forced: bool) -> Json:
    if conversation.choice.mode == "none":
        return {"type": "none"}
    name = forced_name(conversation)
    choice: Json = {"type": "auto"} if not forced else {"type": "tool", "name": name} if name else {"type": "any"}
    if builder.options.parallel_calls is False:
        choice["disable_parallel_tool_use"] = True
    return choice
