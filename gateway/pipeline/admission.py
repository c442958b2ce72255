"""Admission: everything that a turn asks for is planned, ignored under a rule, or refused. It does no I/O.

The provider's encoder runs here, so every loss and every refusal is known before a credential is read.
"""

from collections.abc import Iterator

from msgspec.structs import asdict, replace

from gateway.core import rules
from gateway.core.conversation_key import conversation_key
from gateway.core.errors import unsupported
from gateway.core.json_merge import deep_merge
from gateway.core.plan import Plan, Postprocessor, UpstreamRequest
from gateway.core.profile import Feature
from gateway.core.rules import Rule
from gateway.core.selection import Selection
from gateway.core.turn import Turn
from gateway.pipeline.postprocess.stop_sequences import StopSequenceFilter
from gateway.pipeline.postprocess.summary import SummaryToCompactionDelta, build_summary_turn
from gateway.pipeline.postprocess.unusable_reply import UnusableReplyCheck
from gateway.pipeline.postprocess.validation import ToolCallValidator
from gateway.pipeline.postprocess.validation.choice import AllowedCallsCheck, FirstCallOnly
from gateway.pipeline.postprocess.validation.json_answer import JsonAnswerExtractor
from gateway.pipeline.postprocess.validation.output_format import OutputFormatCheck
from gateway.pipeline.rules import BUDGET_AS_EFFORT
from gateway.protocols.value_limit import check_schema_size_limits
from gateway.providers import provider_for
from gateway.providers.normalize.budgets import BUDGETS
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.normalize.history import normalize
from gateway.providers.normalize.restore_calls import ToolCallRestorer
from gateway.providers.planning_state import PlanningState

# The rule for each option that the route's encoder does not support. An option with no rule here is refused.
_RULE_IF_UNSUPPORTED: dict[str, Rule] = {
    "reasoning_summary": rules.REASONING_SUMMARY,
    "verbosity": rules.VERBOSITY,
    "seed": rules.SEED,
    "top_k": rules.TOP_K,
    "min_p": rules.MIN_P,
    "repetition_penalty": rules.PENALTY,
    "profanity_check": rules.PROFANITY_CHECK,
    "chat_template_kwargs": rules.TEMPLATE_ARGUMENTS,
    "presence_penalty": rules.PENALTY,
    "frequency_penalty": rules.PENALTY,
    "logit_bias": rules.LOGIT_BIAS,
    "max_tool_calls": rules.MAX_TOOL_CALLS,
    "cache_key": rules.CACHE_HINT,
    "service_tier": rules.SERVICE_TIER,
    "user": rules.USER,
}
# These values leave the choice to the route, so they need no rule.
_DEFAULT_VALUES = {
    "reasoning_summary": "auto",
    "service_tier": "auto",
    "verbosity": "medium",
    "min_p": 0,
    "repetition_penalty": 1,
}
_ABSOLUTE_BIAS = 100  # A logit bias of this size bans or forces its token.
_MAX_STOPS = 4  # Every provider accepts this many stop sequences. The gateway applies any others.


def build_plan(turn: Turn, selection: Selection, tool_history_format: str | None = None) -> Plan:
    provider = provider_for(selection.profile.kind)
    supported = provider.supported_options(selection)
    planning = PlanningState(build_summary_turn(turn) if turn.compact else turn, selection, tool_history_format)
    planning.require_feature(Feature.CHAT, "model")
    _apply_unsupported_field_and_model_rules(planning)
    _ignore_or_refuse_unsupported_options(planning, supported)
    if (stop := planning.options.stop) and len(stop) > _MAX_STOPS:
        planning.options = replace(planning.options, stop=stop[:_MAX_STOPS])
    conversation = normalize(
        planning,
        provider.names,
        provider.media_rules(selection),
        provider.hosted_rules(selection),
        provider.state_includes_hosted_runs,
    )
    output = planning.options.output_format
    check_schema_size_limits(
        [*(each.source.schema for each in conversation.functions), output.schema if output else None]
    )
    _require_json_output_features(planning, conversation)
    upstream_request = _with_extra_body(provider.encode(conversation, planning), planning)
    reader = provider.create_reader(selection, upstream_request)
    postprocessors = _build_postprocessors(planning, conversation, supported, reader.applied_rules)
    return Plan(
        selection,
        upstream_request,
        reader,
        postprocessors,
        tuple(planning.rules.values()),
        tuple(planning.pending_downloads),
        frozenset(planning.omitted),
        reader.applied_rules,
        turn,
        conversation.tools_by_name,
    )


def with_cache_key(turn: Turn, selection: Selection, owner: str) -> Turn:
    """Gives the conversation a cache key, if the route takes one and the client sent none."""
    if turn.options.cache_key or "cache_key" not in provider_for(selection.profile.kind).supported_options(selection):
        return turn
    return replace(turn, options=replace(turn.options, cache_key=conversation_key(owner, turn)))


def _with_extra_body(request: UpstreamRequest, planning: PlanningState) -> UpstreamRequest:
    profile, model = planning.selection.profile, planning.selection.model
    if not (profile.extra_body or model.extra_body):
        return request
    extra = deep_merge(profile.extra_body, model.extra_body)
    body = deep_merge(request.body, extra)
    if body != deep_merge(extra, request.body):
        planning.apply_rule(rules.FIXED_BY_PROFILE)
    return replace(request, body=body)


def _apply_unsupported_field_and_model_rules(planning: PlanningState) -> None:
    planning.ignore_or_refuse_unsupported_fields()
    model = planning.selection.model
    if not planning.selection.profile.pass_model and model.alias != model.upstream:
        planning.apply_rule(rules.MODEL_REPLACED)


def _ignore_or_refuse_unsupported_options(planning: PlanningState, supported: frozenset[str]) -> None:
    if (budget := planning.options.thinking_budget) and "thinking_budget" not in supported:
        planning.apply_rule(BUDGET_AS_EFFORT, "thinking_budget")
        covering_effort = next((effort for effort, tokens in BUDGETS.items() if tokens >= budget), "max")
        planning.options = replace(
            planning.options, effort=planning.options.effort or covering_effort, thinking_budget=None
        )
    for name, value in asdict(planning.options).items():
        # `StopSequenceFilter` applies `stop` if the provider does not.
        if value is None or name in supported or name == "stop" or value == _DEFAULT_VALUES.get(name):
            continue
        if name not in _RULE_IF_UNSUPPORTED:
            raise unsupported(
                planning.turn.path_of(name),
                "This route does not support this option. Remove it, or choose another model.",
            )
        if name == "logit_bias" and any(abs(bias) >= _ABSOLUTE_BIAS for bias in value.values()):
            raise unsupported(name, "This route cannot ban or force a token. Remove it, or choose another model.")
        planning.apply_rule(_RULE_IF_UNSUPPORTED[name], name)


def _require_json_output_features(planning: PlanningState, conversation: Conversation) -> None:
    if planning.options.output_format:
        planning.require_feature(Feature.JSON_OUTPUT, "output_format")
        if conversation.functions:
            planning.require_feature(Feature.JSON_OUTPUT_WITH_TOOLS, "output_format")


def _build_postprocessors(
    planning: PlanningState, conversation: Conversation, supported: frozenset[str], reply_rules: list[Rule]
) -> tuple[Postprocessor, ...]:
    if planning.turn.compact:
        return (SummaryToCompactionDelta(),)
    postprocessors: list[Postprocessor] = [ToolCallRestorer(conversation.tools_by_name, planning, reply_rules)]
    if planning.selection.model.policy.recover_replies and planning.turn.offers_client_tools:
        postprocessors.append(UnusableReplyCheck(conversation.tools_by_name, planning.turn))
    stop = planning.turn.options.stop
    if stop and ("stop" not in supported or stop != planning.options.stop):
        postprocessors.insert(0, StopSequenceFilter(stop))
    return (*postprocessors, *_build_reply_checks(planning, conversation, reply_rules))


def _build_reply_checks(
    planning: PlanningState, conversation: Conversation, reply_rules: list[Rule]
) -> Iterator[Postprocessor]:
    """A postprocessor for each thing that the request or the alias demands of the reply."""
    choice, checks_all = planning.turn.choice, planning.selection.model.policy.validate_tool_calls
    if planning.options.parallel_calls is False and conversation.functions and not checks_all:
        yield FirstCallOnly(reply_rules)
    if choice.mode == "none" or choice.only is not None:
        yield AllowedCallsCheck.for_tool_choice(conversation, planning)
    if checks_all or choice.mode == "required" or any(function.source.strict for function in conversation.functions):
        yield ToolCallValidator(conversation, planning)
    if output := planning.options.output_format:
        if conversation.hosted:
            yield JsonAnswerExtractor(reply_rules)  # It removes the code fence too, and corrects the citations.
        yield OutputFormatCheck(output, planning, reply_rules, remove_fence=not conversation.hosted)
