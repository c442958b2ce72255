"""Admission plans, ignores under a rule, or refuses."""

import json

import pytest
from msgspec.structs import replace

from gateway.core import rules
from gateway.core.delta import (
    ArgumentsDelta,
    CallEnd,
    CallStart,
    CompactionDelta,
    Failure,
    Finish,
    FinishReason,
    TextDelta,
)
from gateway.core.envelope import ProviderState
from gateway.core.profile import SupportStatus
from gateway.pipeline.admission import build_plan
from gateway.pipeline.rules import BUDGET_AS_EFFORT
from gateway.protocols.chat.decode import decode as decode_chat
from gateway.providers.normalize.budgets import BUDGETS
from gateway.providers.planning_state import PlanningState, nearest_effort
from tests.harness.offline import decoded, plan_for, selection_for, upstream_body
from tests.harness.plans import ANTHROPIC, GIGACHAT, able, refusal, with_model, with_policy
from tests.harness.samples import ANSWER_SCHEMA, WEATHER, said

pytestmark = pytest.mark.clause("A2", "A8")

OPENAI = selection_for("openai_compatible", "gpt-4o", dialect="openai")
STOP = Finish(FinishReason.STOP)
JSON = {"format": {"type": "json_schema", "name": "answer", "schema": ANSWER_SCHEMA}}


def chat_plan(selection, **fields):
    return build_plan(
        decode_chat(json.dumps({"messages": [said("user", "Hi")], **fields}).encode(), frozenset()).turn, selection
    )


def after_postprocessors(plan, *deltas):
    """What the client gets if the provider replies with these deltas."""
    deltas = [*deltas, STOP]
    for postprocess in plan.postprocessors:
        deltas = postprocess(deltas)
    return deltas


def test_a_plain_request_needs_no_rule():
    plan = plan_for(GIGACHAT, service_tier="auto", text={"verbosity": "medium"}, reasoning={"summary": "auto"})
    assert (plan.rules, plan.pending_downloads) == ((), ())
    assert after_postprocessors(plan, TextDelta("Hello")) == [TextDelta("Hello"), STOP]


def test_an_unsupported_option_is_ignored_under_its_rule():
    assert chat_plan(GIGACHAT, seed=1, temperature=1, user="u").rules == (rules.SEED, rules.USER)
    assert chat_plan(OPENAI, seed=1).rules == ()


def test_an_option_with_no_rule_is_refused(monkeypatch):
    monkeypatch.setattr("gateway.providers.gigachat.GigaChat.supported_options", lambda *_: frozenset())
    error = refusal(plan_for, GIGACHAT, temperature=0.5)
    assert (error.code, error.param) == ("unsupported_semantic", "temperature")


def test_on_loss_reject_refuses_a_loss_by_its_public_path_and_lets_bookkeeping_pass():
    strict = with_policy(GIGACHAT, on_loss="reject")
    assert refusal(plan_for, strict, text={"verbosity": "low"}).param == "text.verbosity"
    assert plan_for(with_policy(ANTHROPIC, on_loss="reject"), prompt_cache_key="a").rules == (rules.CACHE_HINT,)


def test_the_decoders_unsupported_fields_are_ignored_or_refused():
    assert rules.DEFERRED_TOOL in plan_for(GIGACHAT, tools=[WEATHER | {"defer_loading": True}]).rules
    error = refusal(plan_for, GIGACHAT, tools=[WEATHER | {"allowed_callers": ["programmatic"]}])
    assert (error.code, error.param) == ("unsupported_semantic", "tools[0].allowed_callers")


@pytest.mark.clause("R5")
@pytest.mark.parametrize(
    ("pass_model", "alias", "told"), [(False, "a", True), (False, None, False), (True, "a", False)]
)
def test_a_replaced_model_is_reported(pass_model, alias, told):
    selection = with_model(GIGACHAT, alias=alias or GIGACHAT.model.upstream)
    selection = replace(selection, profile=replace(selection.profile, pass_model=pass_model))
    assert (rules.MODEL_REPLACED in plan_for(selection).rules) == told


@pytest.mark.parametrize(
    ("budget", "asked", "effort"),
    [(BUDGETS["low"], None, "low"), (BUDGETS["low"] + 1, None, "medium"), (2**30, None, "high"), (2**30, "low", "low")],
)
def test_a_budget_becomes_the_least_effort_that_covers_it(budget, asked, effort):
    selection = selection_for("openai_compatible", "o3", dialect="openai")
    plan = chat_plan(selection, thinking={"type": "enabled", "budget_tokens": budget}, reasoning_effort=asked)
    assert (upstream_body(plan)["reasoning_effort"], plan.rules[0]) == (effort, BUDGET_AS_EFFORT)


def test_a_route_that_takes_a_budget_gets_it():
    plan = chat_plan(ANTHROPIC, thinking={"type": "enabled", "budget_tokens": 2000})
    assert (upstream_body(plan)["thinking"]["budget_tokens"], plan.rules) == (2000, ())


@pytest.mark.clause("A6")
def test_a_missing_capability_is_refused_by_name():
    assert refusal(plan_for, able(GIGACHAT, chat="unsupported")).param == "model"
    assert (
        "does not support json_output "
        in refusal(plan_for, able(GIGACHAT, json_output="unsupported"), text=JSON).message
    )
    apart = able(GIGACHAT, json_output="supported", json_output_with_tools="unknown")
    assert plan_for(apart, text=JSON, tools=[WEATHER]).upstream_request
    careful = with_policy(apart, on_unknown="reject")
    assert plan_for(careful, text=JSON).upstream_request
    assert "is unknown for this model" in refusal(plan_for, careful, text=JSON, tools=[WEATHER]).message


def test_a_blocked_alias_is_refused():
    assert "blocked" in refusal(plan_for, with_model(GIGACHAT, status=SupportStatus.BLOCKED)).message


def test_text_is_cut_at_a_stop_sequence_only_if_the_provider_cannot_do_it():
    text = TextDelta("one, two")
    assert after_postprocessors(chat_plan(GIGACHAT, stop=","), text) == [
        TextDelta("one"),
        Finish(FinishReason.STOP, ","),
    ]
    assert after_postprocessors(chat_plan(OPENAI, stop=","), text) == [text, STOP]


@pytest.mark.parametrize(("stops", "text", "stopped_by"), [("abcd", "12e3d4", None), ("abcde", "12", "e")])
def test_a_provider_gets_four_stop_sequences_and_the_gateway_applies_the_others(stops, text, stopped_by):
    plan = chat_plan(OPENAI, stop=list(stops))
    assert list(upstream_body(plan)["stop"]) == list("abcd")
    assert after_postprocessors(plan, TextDelta("12e3d4")) == [TextDelta(text), Finish(FinishReason.STOP, stopped_by)]


def test_an_invalid_call_is_stopped_only_with_validate_tool_calls():
    call = CallStart(0, "a", "weather"), ArgumentsDelta(0, '{"city": 1}')
    assert after_postprocessors(plan_for(GIGACHAT, tools=[WEATHER]), *call)[-2:] == [CallEnd(0), STOP]
    (failure,) = after_postprocessors(plan_for(with_policy(GIGACHAT, validate_tool_calls=True), tools=[WEATHER]), *call)
    assert isinstance(failure, Failure)
    assert "check schema" in failure.error.message


def test_a_compaction_asks_for_a_summary_and_returns_it_as_one_item():
    plan = plan_for(GIGACHAT, input=[said("user", "Hi"), {"type": "compaction_trigger"}])
    assert "summary" in json.dumps(upstream_body(plan)["messages"][-1])
    assert after_postprocessors(plan, TextDelta("They "), TextDelta("met.")) == [CompactionDelta("They met."), STOP]


def test_state_is_sent_back_only_to_its_origin():
    planning = PlanningState(decoded({}).turn, GIGACHAT)
    assert (
        planning.payload_if_same_origin(None),
        planning.payload_if_same_origin(ProviderState(GIGACHAT.origin, b"a")),
        planning.rules,
    ) == (None, b"a", {})
    assert (planning.payload_if_same_origin(ProviderState(ANTHROPIC.origin, b"a")), [*planning.rules.values()]) == (
        None,
        [rules.FOREIGN_STATE],
    )


@pytest.mark.parametrize(
    ("asked", "given", "rounded"), [(None, None, False), ("low", "low", False), ("max", "high", True)]
)
def test_an_effort_is_rounded_only_if_it_must_be(asked, given, rounded):
    planning = PlanningState(decoded({"reasoning": {"effort": asked}}).turn, GIGACHAT)
    assert (planning.nearest_supported_effort(("low", "high")), rules.EFFORT_ROUNDED.id in planning.rules) == (
        given,
        rounded,
    )


@pytest.mark.parametrize(("asked", "given"), [("medium", "high"), ("minimal", "low"), ("strange", "high")])
def test_an_effort_between_two_levels_is_rounded_up(asked, given):
    assert (nearest_effort(asked, ("low", "high")), nearest_effort(asked, ())) == (given, None)
