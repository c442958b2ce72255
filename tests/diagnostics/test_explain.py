"""`gateway explain`, and the failures that are kept for it."""

import json
import re
import time

import pytest
from websockets.sync.client import connect

from gateway.diagnostics import failure_log
from tests.diagnostics.helpers import flush
from tests.harness.office import OPERATOR_KEY, bearer, function
from tests.simulators import Fault

pytestmark = pytest.mark.clause("X6")

TOOLS = [function(f"tool_{index}") for index in range(10)]


def explained(office, gateway, *arguments):
    flush(gateway)
    return json.loads(office.output("explain", "--json", *arguments))


@pytest.mark.clause("E2")
def test_the_error_names_the_command_that_shows_what_the_provider_said(any_office):
    sim, gateway = any_office.site("openai-chat")
    sim.script(Fault.status(503), Fault.status(400, "tools[3].function.name is invalid"))

    answer = gateway.ask(tools=TOOLS, store=False)
    flush(gateway)

    message, request_id = answer.error["message"], answer.http.headers["x-request-id"]
    assert "is invalid" not in message and message.endswith(f"run: gateway explain {request_id}")
    text = any_office.output("explain", f"`{request_id.upper()}`.")
    assert text == any_office.output("explain")
    assert "gw-model" in text and "openai-chat-1" in text and f"{sim.base_url}/chat/completions" in text
    assert re.search(r"1\. HTTP 503 in \d+ ms: .*\n +2\. HTTP 400 in \d+ ms, after a wait\n", text)
    assert "tools[3].function.name is invalid" in text and "Turn off the tool tool_3" in text
    assert "Turn off the tool tool_3" in explained(any_office, gateway)["likely_fix"]


@pytest.mark.clause("E2")
def test_the_user_of_a_created_key_is_sent_to_the_operator(office):
    key = office.key("ann")
    sim, gateway = office.site()
    sim.script(Fault.status(422, "Something odd"))

    answer = gateway.ask(headers=bearer(key))
    request_id = answer.http.headers["x-request-id"]

    assert f"give this id to the gateway's operator, who can run: gateway explain {request_id}" in answer.http.text
    assert gateway.http.get("/ui/failure", params={"id": request_id}, headers=bearer(key)).status_code == 403
    assert "Something odd" in gateway.http.get("/ui/failure", params={"id": request_id}).json()["text"]
    assert "Something odd" not in gateway.http.get("/ui/status").text


@pytest.mark.parametrize(
    ("route", "position"),
    [
        ("gigachat-v1", "functions[7]"),
        ("gigachat-v2", "functions[7]"),
        ("openai-chat", "tools[7].function.name"),
        ("openai-responses", "tools[7].name"),
        ("anthropic", "tools.7.custom.input_schema"),
        ("gemini", "GenerateContentRequest.tools[0].function_declarations[7].parameters"),
    ],
)
def test_a_position_among_the_tools_is_given_as_the_clients_tool(office, route, position):
    sim, gateway = office.site(route)
    sim.script(Fault.status(400, f"{position} is odd"))
    namespace = {"type": "namespace", "name": "files", "description": "Files", "tools": TOOLS[2:]}

    gateway.ask(tools=[*TOOLS[:2], namespace])

    [reference] = explained(office, gateway)["references"]
    assert reference["client_path"] == "tools[2].tools[5]"
    assert reference["description"] == "the tool tool_7 of the namespace files"


@pytest.mark.parametrize(
    ("route", "position", "path"),
    [
        ("gigachat-v1", "messages[3]", "input[4]"),
        ("gigachat-v1", "messages[2]", "input[3]"),
        ("openai-chat", '"loc": ["body", "messages", 3]', "input[4]"),
        ("anthropic", "messages.2.content.0", "input[4]"),
        ("gemini", "contents[1].parts[0]", "input[3]"),
    ],
)
def test_a_position_in_the_history_is_given_as_the_clients_item(office, route, position, path):
    sim, gateway = office.site(route)
    sim.brain = lambda seen: Fault.status(400, f"{position} is odd")
    history = [
        {"role": "developer", "content": "Be brief."},
        {"role": "developer", "content": "Be kind."},
        {"role": "user", "content": "What is the weather?"},
        {"type": "function_call", "call_id": "call_1", "name": "tool_1", "arguments": '{"city":"Омск"}'},
        {"type": "function_call_output", "call_id": "call_1", "output": 'Снег,\n"heavy"'},
    ]

    gateway.ask(history, tools=TOOLS)

    assert [each["client_path"] for each in explained(office, gateway)["references"]] == [path]


def test_an_error_inside_a_stream_is_kept(office):
    sim, gateway = office.site("anthropic")
    sim.script(Fault.error())

    answer = gateway.stream()

    record = explained(office, gateway)
    assert answer.error["message"].endswith(f"gateway explain {record['id']}")
    assert "error" in record["provider_text"] and [each["status"] for each in record["attempts"]] == [200]
    assert set(record["versions"]) >= {"gateway", "python", "system", "httpx"}


@pytest.mark.parametrize("kind", ["background", "idempotent", "websocket"])
def test_work_that_outlives_a_request_is_found_by_the_id_in_its_error(office, kind):
    sim, gateway = office.site("openai-chat")
    sim.script(Fault.status(400, "Something odd"))

    if kind == "websocket":
        with connect(f"ws{gateway.url[4:]}/responses", additional_headers=bearer(OPERATOR_KEY), proxy=None) as socket:
            socket.send(json.dumps({"type": "response.create", **gateway.body()}))
            error = json.loads(socket.recv())["error"]
    elif kind == "background":
        error = gateway.stream(background=True).error
    else:
        error = gateway.ask(headers={"idempotency-key": "1"}).error

    record = explained(office, gateway, error["message"].split()[-1])
    assert "Something odd" in record["provider_text"] and len(record["attempts"]) == 1
    assert error["message"].count("gateway explain") == 1


def test_a_request_that_the_gateway_refuses_is_explained_too(office):
    _, gateway = office.site()

    answer = gateway.ask(model="no-such-model")
    gateway.http.get("/no-such-path")
    gateway.ask(headers=bearer("wrong"))

    assert "gateway explain" not in answer.error["message"]
    assert explained(office, gateway)["code"] == "unknown_model_alias"


def test_what_a_provider_wrote_cannot_control_the_terminal(office):
    sim, gateway = office.site("openai-chat")
    sim.script(Fault.status(400, "odd \x1b[2J \x00 \x9b"))

    gateway.ask()
    flush(gateway)

    assert r"odd \x1b[2J \x00 \x9b" in office.output("explain")


def test_a_retention_of_zero_keeps_nothing(office):
    sim, gateway = office.site("openai-chat", {"GATEWAY_FAILURE_RETENTION_DAYS": "0", "GATEWAY_USAGE_LOG": "false"})
    sim.script(Fault.status(400, "Something odd"))

    answer = gateway.ask(store=False)
    flush(gateway)

    assert "gateway explain" not in answer.error["message"] and not gateway.app.services.database.exists()
    assert (result := office.run("explain")).exit_code == 1 and "There is no failure in" in result.output


def test_an_expired_failure_is_not_shown_and_then_leaves_the_file(office, monkeypatch):
    sim, gateway = office.site("openai-chat")
    sim.script(Fault.status(400, "The first oddity"), Fault.status(400, "The second oddity"))
    first = gateway.ask().http.headers["x-request-id"]
    flush(gateway)
    now = time.time

    monkeypatch.setattr(time, "time", lambda: now() + 2.9 * 86400)
    assert office.run("explain", first).exit_code == 0
    monkeypatch.setattr(time, "time", lambda: now() + 3.1 * 86400)
    assert office.run("explain", first).exit_code == 1
    gateway.ask()
    flush(gateway)

    stored = b"".join(file.read_bytes() for file in (office.lab.folder / "data").glob("gateway.sqlite3*"))
    assert b"second oddity" in stored and b"first oddity" not in stored


def test_a_client_that_fails_in_a_loop_adds_a_limited_number_of_rows(office, monkeypatch):
    monkeypatch.setattr(failure_log, "MAX_PER_MINUTE", 2)
    _, gateway = office.site()

    ids = [gateway.ask(model="none").http.headers["x-request-id"] for _ in range(6)]
    flush(gateway)

    assert 2 <= sum(office.run("explain", each).exit_code == 0 for each in ids) <= 4  # A new minute may begin.


def test_an_argument_that_is_no_id_gets_advice(office):
    result = office.run("explain", "resp_123")

    assert result.exit_code == 2 and "It starts with req_" in result.output
