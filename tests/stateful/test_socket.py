"""`/responses` over WebSocket."""

import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.harness.gateway import eventually
from tests.harness.process import Process
from tests.harness.samples import WEATHER
from tests.simulators import Call, Fault, Reply
from tests.stateful.helpers import count, result_of, said, socket_to


@pytest.fixture
def site(lab):
    return lab.site("gigachat-v1")


def error_of(event):
    assert event["type"] == "error"
    return event["status"], event["error"]["code"], event["error"]["param"]


@pytest.mark.clause("S3", "S7")
@pytest.mark.parametrize("warm_input", [[], [{"role": "developer", "content": "Be terse."}]])
def test_a_warm_up_and_two_turns_send_only_what_is_new(lab, route, warm_input):
    sim, gateway = lab.site(route)
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]), "It snows.")
    with socket_to(gateway) as socket:
        warm = socket.ask(warm_input, generate=False, stream=True, tools=[WEATHER])
        assert (warm.status, warm.output, sim.requests) == ("completed", [], [])
        first = socket.ask("Weather?", previous_response_id=warm.response["id"], tools=[WEATHER])
        result = result_of(first.items("function_call")[0])
        assert socket.ask([result], previous_response_id=first.response["id"], tools=[WEATHER]).text == "It snows."
    seen = sim.requests[-1].seen
    assert (seen.system, seen.messages[0].text, len(seen.results)) == ("Be terse." * len(warm_input), "Weather?", 1)
    assert not sim.refusals
    assert count(gateway, "objects") == 0


def test_a_turn_that_continues_an_unstored_one_is_never_stored(site):
    sim, gateway = site
    with socket_to(gateway) as socket:
        first = socket.ask("1").response["id"]
        socket.send("2", previous_response_id=first)
        second = socket.receive().response
        third = socket.ask("3", previous_response_id=second["id"]).response["id"]
        refused = socket.ask("4", previous_response_id=third, store=True)
    assert (second["store"], said(sim)[::2], count(gateway, "objects")) == (False, ["1", "2", "3"], 0)
    assert error_of(refused) == (400, "previous_response_not_found", "previous_response_id")


def test_a_stored_turn_continues_over_http_and_back(site):
    sim, gateway = site
    with socket_to(gateway) as socket:
        first = socket.ask("1", store=True).response["id"]
        socket.send("2", previous_response_id=first)
        third = gateway.ask("3", previous_response_id=socket.receive().response["id"]).response["id"]
        socket.ask("4", previous_response_id=third)
    assert said(sim)[::2] == ["1", "2", "3", "4"]


def test_frames_are_answered_in_order_and_repeat_their_stream_id(site):
    sim, gateway = site
    sim.script(Reply("one", delay=0.05), "two")
    with socket_to(gateway) as socket:
        for lane in "ab":
            socket.send(stream_id=lane)
        for lane, text in (("a", "one"), ("b", "two")):
            answer = socket.receive()
            assert (answer.text, {event["stream_id"] for event in answer.events}) == (text, {lane})


@pytest.mark.clause("A8")
def test_each_turn_reports_its_own_id_and_rules(site):
    with socket_to(site[1]) as socket:
        first, second = (socket.ask(**fields).events[0]["headers"] for fields in ({"client_metadata": {"a": "b"}}, {}))
    assert first["x-gateway-adjusted"] == "client_metadata.ignored"
    assert list(second) == ["x-request-id"] and second["x-request-id"] != first["x-request-id"]


@pytest.mark.clause("E1")
def test_a_bad_frame_or_a_refusal_is_an_error_event_and_the_socket_goes_on(lab):
    sim, gateway = lab.site("gigachat-v1", profile={"max_retries": 0})
    with socket_to(gateway) as socket:
        for frame, param in (("{", None), (b"\xff", None), ('{"type":"response.cancel"}', "type"), ("{}", "type")):
            socket.connection.send(frame)
            assert error_of(socket.receive()) == (400, "invalid_request", param)
        assert error_of(socket.ask(background=True)) == (400, "invalid_request", "background")
        assert error_of(socket.ask(surprise=1)) == (400, "unsupported_semantic", "surprise")
        sim.script(Fault.status(429, retry_after=7))
        assert socket.ask()["headers"]["retry-after"] == "7"
        assert socket.ask().status == "completed"


@pytest.mark.clause("A10")
def test_an_output_with_no_call_is_repaired_unless_it_continues_a_response(site):
    orphan = result_of({"call_id": "call_none"})
    with socket_to(site[1]) as socket:
        assert socket.ask([orphan])["status"] == 400  # With no earlier model turn, the history is missing.
        history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
        first = socket.ask([*history, orphan]).response["id"]
        goal = {"type": "function_call_output", "name": "goal_objective", "output": "Ship it."}
        second = socket.ask([goal], previous_response_id=first).response["id"]
        assert error_of(socket.ask([orphan], previous_response_id=second)) == (
            400,
            "invalid_request",
            "input[0].call_id",
        )


def test_a_socket_keeps_its_latest_responses_up_to_a_limit(lab):
    _, gateway = lab.site("gigachat-v1", {"GATEWAY_MAX_BODY_MB": "1"})
    with socket_to(gateway) as socket:
        for size, turns in ((10, 17), (400_000, 3)):
            ids = [socket.ask("a" * size, generate=False).response["id"] for _ in range(turns)]
            assert error_of(socket.ask(previous_response_id=ids[0]))[1] == "previous_response_not_found"
            assert socket.ask(previous_response_id=ids[1], generate=False).status == "completed"


@pytest.mark.clause("S10")
@pytest.mark.pitfall(31)
@pytest.mark.parametrize("reply", [Fault.stall(), Reply("Late", delay=60)], ids=["streaming", "waiting"])
def test_closing_the_socket_cancels_the_call_and_those_behind_it(site, reply):
    sim, gateway = site
    sim.script(reply)
    with socket_to(gateway) as socket:
        socket.send()
        socket.send()
        eventually(lambda: sim.in_flight)
    eventually(lambda: not sim.in_flight and not gateway.pipeline.routes.in_flight())
    assert len(sim.requests) == 1


def test_frames_over_the_queue_limit_are_refused(site):
    sim, gateway = site
    sim.script(Reply("Late", delay=60))
    with socket_to(gateway) as socket:
        for _ in range(66):
            socket.send()
        assert error_of(socket.receive()) == (429, "rate_limit_exceeded", None)


@pytest.mark.clause("S13")
def test_heartbeat_events_are_sent_while_the_provider_is_silent(lab):
    sim, gateway = lab.site("gigachat-v1", {"GATEWAY_HEARTBEAT_SECONDS": "0.01"})
    sim.script(Fault.stall(after=0))
    with socket_to(gateway) as socket:
        socket.send()
        types = [json.loads(socket.connection.recv(timeout=30))["type"] for _ in range(4)]
    assert types == ["response.created", *["response.in_progress"] * 3]


@pytest.mark.clause("X4")
@pytest.mark.parametrize(
    ("variables", "options", "status"),
    [
        ({}, {"origin": "http://page.example"}, 403),
        ({"GATEWAY_API_KEY": "right"}, {}, 401),
        ({"GATEWAY_API_KEY": "right"}, {"additional_headers": {"authorization": "Bearer wrong"}}, 401),
    ],
)
def test_the_upgrade_is_refused_to_a_web_page_and_to_a_wrong_key(lab, variables, options, status):
    _, gateway = lab.site("gigachat-v1", variables)
    with pytest.raises(InvalidStatus) as refused, socket_to(gateway, **options):
        pass
    assert refused.value.response.status_code == status
    with socket_to(gateway, additional_headers={"authorization": "Bearer right"}) as socket:
        assert socket.ask().text == "Hello"


@pytest.mark.pitfall(33)
def test_a_get_that_lost_its_upgrade_gets_426(site):
    assert site[1].http.get("/responses").status_code == 426


def test_the_openai_sdk_works_over_the_socket(site):
    _, gateway = site
    with gateway.sdk.responses.connect() as connection:
        connection.response.create(**gateway.body())
        last = next(event for event in connection if event.type in ("response.completed", "error"))
    assert last.response.output_text == "Hello"


def test_a_frame_past_the_body_limit_closes_the_socket(lab, tmp_path):
    _, profile = lab.profile("gigachat-v1")
    with (
        Process(tmp_path, lab.variables(profile) | {"GATEWAY_MAX_BODY_MB": "1"}, "--port", "0") as gateway,
        socket_to(gateway.serving()) as socket,
    ):
        assert socket.ask("a" * 900_000, generate=False).status == "completed"
        with pytest.raises(ConnectionClosed):
            socket.ask("a" * 1_100_000, generate=False)
