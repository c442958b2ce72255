"""Each of GigaChat's rules refuses what breaks it."""

import uuid

import pytest

from tests.simulators import Call, Fault, Reply
from tests.simulators.gigachat import GigaChat
from tests.simulators.probe import assert_refused, connect, payloads

V1, V2 = "/v1/chat/completions", "/v2/chat/completions"
EMPTY = {"type": "object", "properties": {}}
F = {"name": "f", "parameters": EMPTY}

USER, SYSTEM = {"role": "user", "content": "Hi"}, {"role": "system", "content": "Be brief"}
CALL = {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": {}}}
RESULT = {"role": "function", "name": "f", "content": "{}"}
USER2 = {"role": "user", "content": [{"text": "Hi"}]}


def v1(*messages, **fields):
    return V1, {"model": "GigaChat-2-Max", "messages": messages or [USER], **fields}


def v2(*messages, **fields):
    return V2, {"model": "GigaChat-2-Max", "messages": messages or [USER2], **fields}


def calls(*ids, arguments=None):
    parts = [{"function_call": {"id": id, "name": "f", "arguments": arguments or {}}} for id in ids]
    return {"role": "assistant", "content": parts}


def results(*ids, role="tool", name="f", result="{}"):
    return {"role": role, "content": [{"function_result": {"id": id, "name": name, "result": result}} for id in ids]}


def offer(*functions):
    return [{"functions": {"specifications": functions}}]


def taking(node):
    return {"name": "f", "parameters": {"type": "object", "properties": {"p": node}}}


BAD_NODES = [
    ({"type": "object"}, "Field 'properties.p.properties' is missing"),
    ({"type": ["string", "null"]}, "actual: arrayValue"),
    ({}, "Type properties.p.type is wrong"),
    ({"type": "array"}, "items' is missing"),
    ({"type": "array", "items": {}}, "items.type is wrong"),
    ({"type": "string", "format": "uri"}, "format"),
    ({"type": "integer", "enum": [1]}, "enum"),
    *[({**EMPTY, key: []}, key) for key in ("anyOf", "oneOf", "allOf", "$ref", "additionalProperties", "nullable")],
]
BROKEN = [
    (v1(model="GigaChat-2-Lite"), 404, "No such model"),
    (v1(USER2), 400, "invalid JSON syntax"),
    (v2(USER), 400, "invalid JSON syntax"),
    (v1(tools=[]), 400, "unknown: tools"),
    (v2(stop=["x"]), 400, "unknown: stop"),
    (v1(messages=[]), 422, "empty"),
    (v1({"role": "user", "content": None}), 400, "invalid JSON syntax"),
    (v1({**USER, "role": "developer"}), 400, "role"),
    (v2({**USER2, "role": "developer"}), 400, "invalid JSON syntax"),
    (v1(USER, SYSTEM), 422, "must be the first"),
    (v2(USER2, {**USER2, "role": "system"}), 422, "must be the first"),
    (v2(USER2, calls("a", arguments="{}"), results("a")), 400, "arguments"),
    (v2(USER2, calls("a"), results("a", name=None)), 400, "name"),
    (v1(USER, CALL, {**RESULT, "name": None}), 400, "invalid JSON syntax"),
    (v1(USER, CALL, USER), 422, "must have a result"),
    (v1(USER, CALL, CALL, RESULT, RESULT), 422, "must have a result"),
    (v1(USER, RESULT), 422, "must have an assistant function call"),
    (v2(USER2, calls("a", "b"), results("a"), results("b")), 422, "count does not match"),
    (v2(USER2, calls("a", "b"), results("a", "c")), 422, "must have a result"),
    (v2(USER2, calls("a"), results("a", role="function")), 400, "invalid JSON syntax"),
    (v1(USER, CALL, {**RESULT, "content": "snow"}), 422, "JSON parse error"),
    (v2(USER2, calls("a"), results("a", result="snow")), 400, "JSON parse error"),
    (v1(USER, CALL, {**RESULT, "content": "[]"}), 422, "FunctionResult"),
    (v1(USER, {**CALL, "content": "Well"}, RESULT), 422, "no content"),
    (v1(USER, {**USER, "role": "assistant"}, functions=[F]), 422, "thinking_functions should only appeal"),
    (v1(SYSTEM, functions=[F], function_call={"name": "f"}), 422, "explicit_call should only appeal"),
    (v1(functions=[{**F, "name": "1f"}]), 422, "Invalid function names"),
    (v1(functions=[F, F]), 422, "unique"),
    (v2(tools=offer({**F, "name": "web_search"})), 422, "reserved"),
    (v1(functions=[{"name": "f"}]), 422, "'parameters' is missing"),
    (v1(functions=[F], function_call={"name": "g"}), 422, "not among"),
    (v1(functions=[F], function_call="required"), 400, "function_call"),
    (v2(tools=offer(F), tool_config={"mode": "any"}), 422, "mode"),
    (v2(tools=offer(F), tool_config={"mode": "forced", "tool_name": "web_search"}), 422, "not among"),
    (v2(tools=[{"type": "function", "function": F}]), 400, "invalid JSON syntax"),
    *[(v1(functions=[taking(node)]), 422, text) for node, text in BAD_NODES],
    (v2(tools=offer({**F, "parameters": {**EMPTY, "$schema": "x"}})), 422, "$schema"),
    *[(v1(**{name: 0}), 422, name) for name in ("temperature", "max_tokens", "repetition_penalty")],
    (v2(model_options={"top_p": 1.1}), 422, "top_p"),
    (v1(response_format={"type": "json_object"}), 400, 'Unknown type "json_object"'),
    (v2(model_options={"response_format": {"type": "json_schema"}}), 400, "Empty schema"),
    (v1(functions=[F], reasoning_effort="low"), 500, "Internal Server Error"),
    (v2(model_options={"reasoning": {"effort": "high"}}), 422, "effort"),
    (v2(model_options={"parallel_tool_calls": True}), 422, "parallel_tool_calls"),
    (v2(tools=[{"file_search": {}}]), 404, "Unknown tool file_search"),
    (v2(tools=[{"code_interpreter": {}}]), 422, "unavailable"),
    (v1({**USER, "attachments": ["gone"]}), 404, "not found"),
    (v1({**USER, "content": "word " * 1000}), 422, "CONTEXT_TOO_LONG"),
    (("/v1/embeddings", {"model": "Embeddings", "input": ["word " * 1000]}), 413, "Tokens limit exceeded for index 0"),
    (("/v2/files", {}), 403, "Forbidden"),
    (("/v2/embeddings", {}), 404, "Not Found"),
]


@pytest.fixture
def sim():
    with GigaChat(window=1000) as sim:
        yield sim


@pytest.fixture
def http(sim):
    with connect(sim, {"Authorization": f"Bearer {sim.issue_token()}"}) as http:
        yield http


def post(http, request):
    return http.post(request[0], json=request[1])


def upload(http, mime="image/png", data=b"x", purpose="general"):
    return http.post("/v1/files", files={"file": ("a", data, mime)}, data={"purpose": purpose})


@pytest.mark.parametrize(("sent", "status", "text"), BROKEN, ids=[row[2] for row in BROKEN])
def test_a_broken_rule_is_refused(sim, http, sent, status, text):
    assert_refused(sim, post(http, sent), status, text)


def test_oauth_rules(sim, http):
    def ask(scope=sim.scope, key=sim.key, id=None):
        headers = {"Authorization": f"Basic {key}", "RqUID": id or str(uuid.uuid4())}
        return http.post(sim.auth_url, headers=headers, data={"scope": scope})

    answers = [ask(""), ask("x"), ask("GIGACHAT_API_B2B"), ask(key="!"), ask(key="YTpi"), ask(id="1")]
    assert [(a.status_code, a.json()["code"]) for a in answers] == [
        (400, 5), (400, 1), (400, 7), (401, 4), (401, 6), (400, 2),
    ]  # fmt: skip
    assert ask().json()["expires_at"] > 1e12
    assert any(ask().status_code == 429 for _ in range(200))


def test_a_token_must_be_known_and_alive(sim, http):
    assert_refused(sim, http.get("/v1/models", headers={"Authorization": "Bearer x"}), 401, "Unauthorized")
    sim.expire_tokens()
    assert http.get("/v1/models").text == '{"status":401,"message":"Token has expired"}\n'


def test_an_open_stream_holds_the_only_slot(sim, http):
    sim.script(Fault.stall())
    with http.stream("POST", V1, json=v1(stream=True)[1]):
        assert_refused(sim, post(http, v1()), 429, "Too many requests")
    assert (post(http, v1()).status_code, sim.peak_in_flight) == (200, 1)


def test_a_state_id_is_checked_against_the_calls_planned_under_it(sim, http):
    sim.script(Reply(calls=[Call("f"), Call("f")]))
    shown = post(http, v1(functions=[F])).json()["choices"][0]["message"]
    assert_refused(sim, post(http, v1(USER, shown, RESULT)), 422, "count does not match")
    assert_refused(sim, post(http, v1(USER, {**shown, "function_call": None}, USER)), 422, "must have a result")
    assert post(http, v1(USER, CALL, RESULT)).status_code == 200


def test_the_dissenting_servers(sim, http):
    sim.result_role, sim.wants_null_content, sim.wants_state_id = "function", True, True
    assert post(http, v2(USER2, calls("a"), results("a"))).status_code == 400
    assert post(http, v2(USER2, calls("a"), results("a", role="function"))).status_code == 200
    shown = post(http, v1(functions=[F], function_call={"name": "f"})).json()["choices"][0]["message"]
    replays = [shown, CALL, {**shown, "content": None}]
    assert [post(http, v1(USER, replay, RESULT)).status_code for replay in replays] == [422, 422, 200]


def test_upload_and_attachment_rules(sim, http):
    assert_refused(sim, upload(http, purpose="assistant"), 400, "purpose")
    assert_refused(sim, upload(http, "image/webp"), 400, "File format image/webp is not supported")
    assert_refused(sim, upload(http, data=bytes(15 * 2**20 + 1)), 413, "too large")
    id = upload(http).json()["id"]
    shown = {**USER, "attachments": [id]}
    assert_refused(sim, post(http, v1({**shown, "role": "assistant"})), 422, "only user messages")
    assert_refused(sim, post(http, v1({**USER, "attachments": [id, id]})), 422, "one image")
    assert_refused(sim, post(http, v1(*[shown] * 11)), 422, "10 images")
    assert_refused(sim, post(http, v1(shown, model="GigaChat-2")), 422, "does not support")
    assert_refused(sim, post(http, v1(shown, model="GigaChat-3-Lightning")), 500, "Internal")
    assert_refused(sim, http.get(f"/v1/files/{id}/content", headers={"X-Client-ID": "other"}), 404, "not found")


def test_v1_reads_a_document_only_if_functions_may_run(sim, http):
    shown = {**USER, "attachments": [upload(http, "application/pdf").json()["id"]]}
    post(http, v1(shown))
    post(http, v1(shown, function_call="auto"))
    assert [len(request.seen.media) for request in sim.requests] == [0, 1]


def test_v2_gives_calls_in_its_last_event_alone(sim, http):
    sim.call_ids = False
    sim.script(Reply("Wait", calls=[Call("f"), Call("f")]))
    response = post(http, v2(tools=offer(F), stream=True))
    _, done = payloads(response)
    assert done["messages"][0]["content"] == [{"function_call": {"name": "f", "arguments": {}}}]
    assert "[DONE]" not in response.text
