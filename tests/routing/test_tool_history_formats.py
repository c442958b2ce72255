"""GigaChat servers disagree on the form of past tool calls. The gateway finds the form that works."""

import pytest

from tests.harness.samples import WEATHER, call, image, output, outputs_for, user
from tests.simulators import Call, Fault, Reply

pytestmark = pytest.mark.clause("G12")

RULE = "gigachat.other_call_form"
HISTORY = [user("Weather?"), call("call_1"), output("call_1")]
OTHER_SERVERS = [("gigachat-v1", {"wants_empty_content": True}), ("gigachat-v2", {"result_role": "function"})]


def statuses(sim):
    return [request.status for request in sim.requests]


def contents_beside_calls(sim):
    return [each["content"] for request in sim.requests for each in request.body["messages"] if "function_call" in each]


@pytest.mark.clause("G6", "R8")
@pytest.mark.parametrize(("route", "server"), OTHER_SERVERS)
def test_the_other_form_is_tried_once_and_then_kept(lab, caplog, route, server, stream):
    caplog.set_level("INFO", "gateway")
    sim, gateway = lab.site(route, profile={"max_retries": 0, "on_loss": "reject"}, **server)
    assert RULE not in gateway.ask("No calls, so this settles nothing").rules
    for _ in range(2):
        answer = gateway.ask(HISTORY, tools=[WEATHER], stream=stream)
        assert (answer.status, RULE in answer.rules) == ("completed", True)
    assert [status == 200 for status in statuses(sim)] == [True, False, True, True]
    assert len({request.path for request in sim.requests}) == 1
    assert caplog.text.count("which GigaChat accepted") == 1
    assert gateway.pipeline.routes.all[0].tool_history_formats in ({"v1": "empty"}, {"v2": "function"})


@pytest.mark.clause("G7")
def test_a_state_id_is_not_blamed_for_the_form(lab):
    sim, gateway = lab.site("gigachat-v1", wants_empty_content=True, wants_state_id=True)
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
    calls = gateway.ask(tools=[WEATHER]).output
    answer = gateway.ask([user("Hi"), *calls, *outputs_for(calls)], tools=[WEATHER])
    assert (answer.status, answer.rules) == ("completed", {RULE})
    assert contents_beside_calls(sim) == [None, None, ""]
    assert [b"functions_state_id" in request.raw for request in sim.requests[1:]] == [True, False, True]


@pytest.mark.parametrize(("route", "server"), OTHER_SERVERS)
def test_a_switch_that_is_set_wins(lab, route, server):
    sim, gateway = lab.site(route, profile={"content_beside_call": "null", "result_role": "tool"}, **server)
    assert "remove that setting" in gateway.ask(HISTORY).error["message"]
    assert len(sim.requests) == 1


def test_after_a_form_was_accepted_the_other_is_not_tried(lab):
    sim, gateway = lab.site("gigachat-v1")
    assert RULE not in gateway.ask(HISTORY).rules
    sim.script(Fault.status(422, "Something new"))
    assert gateway.ask(HISTORY).http.status_code == 400
    assert contents_beside_calls(sim) == [None, None]


@pytest.mark.parametrize(
    "fault",
    [Fault.overflow(), Fault.status(422, "Field 'properties.a' is wrong"), Fault.status(404), Fault.status(500)],
)
def test_an_error_with_another_cause_is_not_repeated(lab, fault):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(fault)
    assert gateway.ask(HISTORY).http.status_code >= 400
    assert len(sim.requests) == 1


def test_if_both_forms_fail_nothing_is_settled(lab):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(*[Fault.status(422, "Something new")] * 2)
    assert gateway.ask(HISTORY).http.status_code == 400
    assert gateway.ask(HISTORY).status == "completed"
    assert contents_beside_calls(sim) == [None, "", None]


def test_a_refused_attachment_is_left_out_in_the_first_form(lab):
    sim, gateway = lab.site("gigachat-v1", wants_null_content=True)
    sim.script(Fault.status(422, "Something new"))
    sim.brain = lambda seen: Fault.status(422, "Something new") if seen.media else "Fine"
    answer = gateway.ask([user("Look", image()), *HISTORY[1:]], tools=[WEATHER])
    assert (answer.text, answer.rules) == ("Fine", {"media.left_out"})


def test_each_api_mode_is_settled_separately(lab):
    _, gateway = lab.built_in(result_role="function", wants_null_content=True)
    for prefix in ("v2", "v1"):
        assert gateway.http.post(f"{gateway.origin}/{prefix}/responses", json=gateway.body(HISTORY)).status_code == 200
    assert gateway.pipeline.routes.all[0].tool_history_formats == {"v1": "null", "v2": "function"}
