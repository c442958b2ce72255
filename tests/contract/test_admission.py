"""Policies, hosted tools that a route lacks, and what stays the same as a history grows."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.core.rules import OLD_MEDIA_DROPPED
from tests.contract.rule_cases.common import with_a_state_id
from tests.harness.offline import plan_for, selection_for, upstream_body
from tests.harness.samples import APPLY_PATCH, DOCS, WEATHER, call, image, output, png, said, user
from tests.simulators import Fault, Reply

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall


@clause("A6")
@pytest.mark.parametrize(("policy", "status"), [(None, 200), ("attempt", 200), ("reject", 400)])
def test_on_unknown_decides_on_an_unknown_capability(lab, policy, status):
    _, gateway = lab.built_in({"GATEWAY_ON_UNKNOWN": policy or ""}, models=["Newest"], model="Newest")
    assert gateway.ask([user(image())]).http.status_code == status
    assert gateway.ask().status == "completed"


@clause("A9")
@pitfall(15)
@pytest.mark.parametrize("kind", ["web_search", "web_search_preview"])
def test_a_web_search_that_the_route_lacks_is_withheld(lab, kind):
    _, gateway = lab.site("gigachat-v1")
    assert gateway.ask(tools=[WEATHER, {"type": kind}]).rules == {"hosted_tool.ignored"}


@clause("A9")
@pytest.mark.parametrize(
    "tool", [{"type": "file_search", "vector_store_ids": []}, {"type": "computer"}, {"type": "local_shell"}]
)
def test_any_other_hosted_tool_that_the_route_lacks_is_refused(lab, tool):
    _, gateway = lab.site("gigachat-v1")
    error = gateway.ask(tools=[WEATHER, tool]).error
    assert (error["code"], error["param"]) == ("unsupported_semantic", "tools[1]")


@clause("A9")
@pitfall(15)
@pytest.mark.parametrize("kind", ["web_search", "web_search_preview", "file_search", "computer", "local_shell"])
def test_a_hosted_tool_that_the_route_lacks_cannot_be_forced(lab, kind):
    _, gateway = lab.site("gigachat-v1")
    for choice in ({"type": kind}, "required"):
        error = gateway.ask(tools=[{"type": kind}], tool_choice=choice).error
        assert (error["code"], error["param"]) == ("unsupported_semantic", "tool_choice")


@clause("A10")
@pitfall(11)
def test_a_text_only_model_refuses_a_new_image_and_omits_an_old_one(lab, mode):
    sim, gateway = lab.built_in(prefix=f"/{mode}", model="GigaChat-2")
    assert gateway.ask([user("See", image())]).error["param"] == "input[0].content[1].image_url"
    for history in (
        [user("See", image()), said("assistant", "I see."), user("Never mind")],
        [user("Hi"), call("a"), output("a", [image()])],
    ):
        assert "media.left_out" in gateway.ask(history).rules
        assert "left out" in sim.requests[-1].seen.text
    assert (sim.uploads, sim.refusals) == (0, [])


def test_a_later_configuration_item_overrides_an_earlier_one():
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    plan = plan_for(
        selection_for("gigachat", "GigaChat-3-Ultra"), input=[user("Hi"), update], reasoning={"effort": "high"}
    )
    assert upstream_body(plan)["reasoning_effort"] == "low"


NAMES = st.sampled_from(["weather", "a.b", "a_b", "a-b", "web_search", "mcp__docs__lookup", "x" * 80, "x" * 81])
TEXTS = st.text(min_size=1, max_size=8).map(lambda text: f"<{text}>")


@st.composite
def steps(draw):
    """What one turn of an agent adds to a history."""
    ids = draw(st.lists(st.sampled_from(["a", "b", "c:1", "d" * 70]), max_size=3, unique=True))
    items = [said("assistant", text) for text in draw(st.lists(TEXTS, min_size=0 if ids else 1, max_size=2))]
    items += [call(each, draw(NAMES), draw(st.sampled_from(["{}", "", "{", '{"a":1.10}']))) for each in ids]
    items += [output(each, draw(TEXTS | st.just([image(png(7))]))) for each in draw(st.permutations(ids))]
    if draw(st.booleans()):
        found = [{**WEATHER, "name": draw(NAMES)}, DOCS]
        items += [
            {"type": "tool_search_call", "call_id": "s"},
            {"type": "tool_search_output", "call_id": "s", "tools": found},
        ]
    if not ids or draw(st.booleans()):
        items += [said(draw(st.sampled_from(["user", "developer"])), draw(TEXTS))]
    return items


def messages_of(plan):
    body = upstream_body(plan)
    return next(body[key] for key in ("messages", "contents", "input") if key in body)


@clause("A11")
@pitfall(34)
@pytest.mark.parametrize(
    ("kind", "model", "api_mode"),
    [
        ("gigachat", "GigaChat-2-Max", "v1"),
        ("gigachat", "GigaChat-3-Ultra", "v2"),
        ("openai_compatible", "any", None),
        ("openai_responses", "gpt-5.4", None),
        ("anthropic", "claude-opus-5-5", None),
        ("gemini", "gemini-3-flash-preview", None),
    ],
)
def test_a_longer_history_keeps_the_shorter_ones_prefix(kind, model, api_mode):
    selection = selection_for(kind, model, api_mode=api_mode)

    @given(st.lists(steps(), min_size=1, max_size=3), steps())
    @settings(max_examples=40)
    def holds(earlier, later):
        history = [said("developer", "Be brief."), user("Hi"), *(item for step in earlier for item in step)]
        short, again, long = (
            plan_for(selection, input=items, tools=[WEATHER, APPLY_PATCH])
            for items in (history, history, history + later)
        )
        assert json.dumps(upstream_body(short)) == json.dumps(upstream_body(again))
        if OLD_MEDIA_DROPPED not in long.rules:
            assert messages_of(long)[: len(messages_of(short))] == messages_of(short)

    holds()


def test_anthropics_sizes_count_the_base64():
    selection = selection_for("anthropic", "claude-sonnet-4-6")
    shots = [user(image(png() + bytes(size * 2**20))) for size in (*[3] * 9, 4)]
    plan = plan_for(selection, input=[*shots, said("assistant", "I see."), user("And?")])
    assert {rule.id for rule in plan.rules} == {"media.crowded_out", "media.left_out"}
    assert [message["content"][0]["type"] for message in upstream_body(plan)["messages"]][:10] == [
        *["text"] * 2,
        *["image"] * 7,
        "text",
    ]


@clause("A10")
def test_state_that_is_refused_under_a_200_is_left_out_of_the_retry(lab):
    sim, gateway = lab.site("gigachat-v1")
    body = with_a_state_id(sim, gateway)
    refusal = GatewayError(ErrorCode.PROVIDER_FAILURE, "Refused.", status=400, recovery=Recovery.DROP_STATE)
    sim.script(Reply("So", fault=Fault.error()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gateway.providers.gigachat.read.malformed_call_error", lambda provider_name: refusal)
        assert gateway.stream(**body).status == "failed"
    assert gateway.stream(**body).rules == {"history.refused_state_dropped"}


def test_the_gateway_applies_stop_sequences_beyond_the_providers_limit(lab):
    sim, gateway = lab.site("openai-chat")
    sim.script("one F two")
    reply = gateway.sdk.chat.completions.create(model="gw-model", messages=[said("user", "Hi")], stop=list("ABCDEF"))
    assert (reply.choices[0].message.content, sim.requests[0].body["stop"]) == ("one ", list("ABCD"))
