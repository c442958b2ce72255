"""The 17 behaviours that the Open Responses compliance suite asks for, with replies checked against its schemas."""

import pytest
from jsonschema import Draft202012Validator

from tests.harness.samples import WEATHER, image, read_shared
from tests.simulators import Call, Reply
from tests.stateful.helpers import result_of, said, socket_to


@pytest.fixture(scope="module")
def check():
    components = read_shared("spec/openresponses.openapi.json")["components"]
    by_type = {
        schema["properties"]["type"]["enum"][0]: name
        for name, schema in components["schemas"].items()
        if name.endswith("StreamingEvent")
    }

    def check(value, name=None):
        schema = {"$ref": f"#/components/schemas/{name or by_type[value['type']]}", "components": components}
        Draft202012Validator(schema).validate(value)
        return value

    return check


@pytest.fixture
def site(lab):
    return lab.site("gigachat-v1")


@pytest.fixture
def completed(check):
    def completed(answer):
        for event in answer.events or ():
            check(event)
        assert check(answer.response, "ResponseResource")["status"] == "completed"
        assert answer.output
        return answer.response["id"]

    return completed


def message(role, content, **fields):
    return {"type": "message", "role": role, "content": content, **fields}


def code_of(check, event):
    return check(event, "WebSocketErrorEvent")["error"]["code"]


INPUTS = {
    "basic-response": [message("user", "Hi")],
    "system-prompt": [message("system", "Be terse."), message("user", "Hi")],
    "multi-turn": [message("user", "I am Ann."), message("assistant", "Hello, Ann."), message("user", "Who am I?")],
    "image-input": [message("user", [{"type": "input_text", "text": "What is it?"}, image()])],
    "assistant-phase": [
        message("assistant", "Looking.", phase="commentary"),
        message("assistant", "Found.", phase="final_answer"),
        message("user", "And now?"),
    ],
}


@pytest.mark.parametrize("name", INPUTS)
def test_a_plain_request(lab, route, completed, name):
    completed(lab.site(route)[1].ask(INPUTS[name]))


def test_response_output_phase_schema(lab, completed):
    sim, gateway = lab.site("openai-responses")
    answer = gateway.ask()
    answer.output[0]["phase"] = "final_answer"
    completed(answer)
    gateway.ask([*answer.output, message("user", "Go on.")])
    assert sim.requests[-1].body["input"][0]["phase"] == "final_answer"


def test_tool_calling(lab, route, completed):
    sim, gateway = lab.site(route)
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
    completed(answer := gateway.ask(tools=[WEATHER]))
    assert answer.items("function_call")


def test_streaming_response(lab, route, completed):
    completed(lab.site(route)[1].stream())


def test_compact_response(site, check):
    compacted = site[1].http.post("/responses/compact", json=site[1].body(INPUTS["system-prompt"])).json()
    assert check(compacted, "CompactResource")["output"][-1]["type"] == "compaction"


def test_compact_missing_model(lab):
    _, gateway = lab.built_in({"GIGACHAT_MODEL": "GigaChat-2"})
    reply = gateway.http.post("/responses/compact", json={"input": "Hi"})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "model")


def test_websocket_response(site, completed):
    with socket_to(site[1]) as socket:
        completed(socket.ask(store=None))


def test_websocket_sequential_responses(site, completed):
    with socket_to(site[1]) as socket:
        assert completed(socket.ask()) != completed(socket.ask())


def test_websocket_continuation(site, completed):
    sim, gateway = site
    with socket_to(gateway) as socket:
        completed(socket.ask("2", previous_response_id=completed(socket.ask("1"))))
    assert said(sim) == ["1", "Hello", "2"]


def test_websocket_previous_response_not_found(site, check):
    with socket_to(site[1]) as socket:
        assert code_of(check, socket.ask(previous_response_id="resp_none")) == "previous_response_not_found"


def test_websocket_reconnect_store_false_recovery(site, check, completed):
    with socket_to(site[1]) as socket:
        earlier = completed(socket.ask())
    with socket_to(site[1]) as socket:
        assert code_of(check, socket.ask(previous_response_id=earlier)) == "previous_response_not_found"
        completed(socket.ask())


@pytest.mark.clause("A10")
def test_websocket_failed_continuation_evicts_cache(site, check, completed):
    with socket_to(site[1]) as socket:
        parent = completed(socket.ask())
        assert (
            code_of(check, socket.ask([result_of({"call_id": "c"})], previous_response_id=parent)) == "invalid_request"
        )
        assert code_of(check, socket.ask(previous_response_id=parent)) == "previous_response_not_found"


def test_websocket_compact_new_chain(site, completed):
    sim, gateway = site
    sim.script("She is Ann.")
    compacted = gateway.http.post("/responses/compact", json=gateway.body(INPUTS["multi-turn"])).json()
    with socket_to(gateway) as socket:
        completed(socket.ask([*compacted["output"], message("user", "Who?")]))
    assert "She is Ann." in sim.requests[-1].seen.text
