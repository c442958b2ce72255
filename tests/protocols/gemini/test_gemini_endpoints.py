"""The Gemini API over HTTP: paths, keys, scopes, errors and snapshots."""

import json
from urllib.parse import quote

import pytest

from tests.diagnostics.helpers import CAPTURE_ALL, captured, replay_diff, texts_of_capture
from tests.harness.gateway import eventually, rules_of
from tests.harness.gemini import answer_of, declared, generate, model, post, responses_for, user
from tests.harness.office import OPERATOR_KEY, bearer
from tests.harness.samples import CLOCK, WEATHER, read_shared, shared_files
from tests.harness.sites import ALIAS
from tests.simulators import Call, Code, Fault, Reply, Search

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

HI = {"contents": [user("Hi")]}
THINKING = {"thinkingConfig": {"includeThoughts": True, "thinkingLevel": "LOW"}}
METHODS = ("generateContent", "streamGenerateContent", "countTokens", "embedContent", "batchEmbedContents")
SCENES = {
    "text": (Reply(["При", "вет"], reasoning="Hm.", usage=(120, 30, 100, 12)), {"generationConfig": THINKING}),
    "calls": (
        Reply("Looking.", calls=[Call("weather", {"city": "Омск"}, "a"), Call("clock", {}, "b")], usage=(9, 5)),
        {"tools": declared(WEATHER, CLOCK)},
    ),
    "search": (Reply("Снег идёт.", search=Search(), usage=(9, 5)), {"tools": [{"googleSearch": {}}]}),
    "code": (Reply("42", code=Code(), usage=(9, 5)), {"tools": [{"codeExecution": {}}]}),
    "cut_call": (
        Reply("Looking.", calls=[Call("weather", {"city": "Омск"})], finish="length", usage=(9, 5)),
        {"tools": declared(WEATHER)},
    ),
}


@clause("A10", "S12")
@pytest.mark.parametrize("scene", SCENES)
def test_snapshot(lab, snapshot, scene):
    sim, gateway = lab.site("gemini")
    reply, fields = SCENES[scene]
    sim.script(reply)
    answer = generate(gateway, **fields)
    assert answer.transcript() == snapshot

    history = [user("Hi"), *answer.contents, responses_for(answer.calls) if answer.calls else user("And?")]
    later = generate(gateway, history, **fields)
    assert (later.finish, later.rules, sim.refusals) == ("STOP", set(), [])


@clause("R6")
def test_every_prefix_is_served_and_its_first_segment_chooses_gigachats_api(lab):
    sim, gateway = lab.built_in({"GATEWAY_GIGACHAT_API_MODE": "v2"})
    for prefix in ("", "/v1beta", "/v2", "/v2/v1", "/v2/v1beta", "/v1", "/v1/v1", "/v1/v1beta"):
        assert answer_of(post(gateway, "generateContent", HI, prefix=prefix)).text == "Hello"
        assert ("/v2/" in sim.requests[-1].path) == (prefix not in ("/v1", "/v1/v1", "/v1/v1beta")), prefix


def test_an_extra_prefix_keeps_the_format_of_the_model_list(lab):
    _, gateway = lab.site("anthropic", {"GATEWAY_ANY_PATH_PREFIX": "true"})
    for prefix in ("/v1beta", "/api/v1beta", "/api/v1/v1beta"):
        assert gateway.http.get(f"{gateway.origin}{prefix}/models").json()["models"][0]["name"] == f"models/{ALIAS}"


@clause("R5")
@pytest.mark.parametrize("alias", ["team/qwen3:8b", "a:countTokens"])
def test_an_alias_may_have_slashes_and_colons(lab, alias):
    _, gateway = lab.site("anthropic", alias=alias)
    for spelling in (alias, quote(alias, safe="")):
        assert generate(gateway, model=spelling, stream=True).chunks[-1]["modelVersion"] == alias
        assert gateway.http.get(f"{gateway.origin}/v1beta/models/{spelling}").json()["name"] == f"models/{alias}"


def test_a_stream_without_alt_sse_is_a_json_array(lab):
    _, gateway = lab.site("anthropic")
    (chunk,) = post(gateway, "streamGenerateContent", HI).json()
    assert chunk["candidates"][0]["content"]["parts"] == [{"text": "Hello"}]


def test_the_model_list_is_in_geminis_format_only_for_its_clients(lab):
    _, gateway = lab.built_in()
    get = gateway.http.get
    plain = get("/models").json()
    assert get("/models", headers={"x-goog-iap-jwt-assertion": "a"}, params={"monkey": "a"}).json() == plain
    for reply in (get("/models", headers={"x-goog-api-key": "a"}), get("/models?key=a"), get("/v1beta/models")):
        assert [each["name"] for each in reply.json()["models"]] == [f"models/{each['id']}" for each in plain["data"]]
    assert answer_of(get("/v1beta/models/other")).error["status"] == "NOT_FOUND"
    assert answer_of(get("/v1beta/models?pageToken=x")).param == "pageToken"


@clause("X5")
@pitfall(30)
def test_a_key_is_accepted_in_each_place_and_reaches_no_log(office, request_log, caplog):
    key = "planted+/key=for-the-query"
    sim, gateway = office.site(variables={"GATEWAY_API_KEY": key})
    del gateway.http.headers["authorization"]
    in_query = f"generateContent?key={quote(key, safe='')}"
    for headers in ({"x-goog-api-key": key}, {"x-api-key": key}, bearer(key)):
        assert generate(gateway, headers=headers).text == "Hello"
    sim.script("Hello", Fault.status(400))
    replies = [post(gateway, method, HI) for method in (in_query, in_query, f"{in_query}-wrong", "x?key=planted")]

    assert [reply.status_code for reply in replies] == [200, 400, 401, 401]
    assert answer_of(replies[2]).error["status"] == "UNAUTHENTICATED"
    assert gateway.http.post(f"/responses?key={quote(key)}", json=gateway.body()).status_code == 401
    eventually(lambda: len(request_log) == 8)
    ours = [record.getMessage() for record in caplog.records if not record.name.startswith("http")]
    told = [ours, request_log, office.rows(gateway, 5), office.output("explain"), [reply.text for reply in replies]]
    assert "planted" not in str([*told, [(request.query, request.headers) for request in sim.traffic]])


def test_listing_models_does_not_allow_the_methods_under_the_same_path(office):
    sim, gateway = office.site()
    chat, gemini = (bearer(office.key(scope, "--endpoint", scope)) for scope in ("chat", "gemini"))
    assert gateway.http.get("/v1beta/models", headers=chat).status_code == 200
    for method in METHODS:
        assert answer_of(post(gateway, method, HI, headers=chat)).code == "permission_denied"
    assert not sim.requests
    assert generate(gateway, headers=gemini).text == "Hello"
    assert gateway.http.post("/responses", json=gateway.body(), headers=gemini).status_code == 403


def test_a_request_is_in_the_usage_log_and_counts_against_the_budget(office):
    sim, gateway = office.site()
    headers = {"x-goog-api-key": office.key("ann", "--budget", "100/day"), "authorization": ""}
    sim.script(Reply("Hello", usage=(120, 30)))

    assert generate(gateway, headers=headers, stream=True).text == "Hello"

    (row,) = office.rows(gateway, 1)
    assert (row["key"], row["alias"], row["input_tokens"], row["output_tokens"]) == ("ann", ALIAS, 120, 30)
    assert generate(gateway, headers=headers).error["status"] == "RESOURCE_EXHAUSTED"
    assert generate(gateway, headers=bearer(OPERATOR_KEY)).text == "Hello"


@clause("E1", "E4")
@pitfall(28)
def test_a_delay_is_in_the_body_where_gemini_cli_reads_it(lab):
    sim, gateway = lab.site("anthropic")
    sim.script(Fault.status(429, retry_after=48))
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "48s"}
    assert delay in generate(gateway, stream=True).error["details"]


@clause("A12", "A8")
def test_on_loss_reject_refuses_an_unknown_field(lab):
    _, gateway = lab.site("gemini", profile={"on_loss": "reject"})
    answer = generate(gateway, generationConfig={"newKnob": 1})
    assert (answer.code, answer.param) == ("unsupported_semantic", "generationConfig.newKnob")


@clause("A13")
def test_a_search_restriction_that_the_route_lacks_is_refused(lab):
    _, gateway = lab.site("gigachat-v2")
    answer = generate(gateway, tools=[{"googleSearch": {"excludeDomains": ["a.example"]}}])
    assert answer.param == "tools[0].googleSearch.excludeDomains"


@clause("A10")
def test_a_response_without_its_call_can_be_counted_but_not_answered(lab):
    _, gateway = lab.site("gigachat-v1")
    orphan = {"contents": [responses_for([{"id": "a", "name": "clock"}])]}
    assert post(gateway, "countTokens", orphan).json()["totalTokens"] > 0
    assert answer_of(post(gateway, "generateContent", orphan)).param == "contents[0].parts[0].functionResponse"


def test_counting_includes_the_system_prompt_and_the_tools_or_is_404(lab, route):
    _, gateway = lab.site(route)
    whole = {"generateContentRequest": {**HI, "systemInstruction": user("Be brief."), "tools": declared(WEATHER)}}
    small, large = (post(gateway, "countTokens", body) for body in (HI, whole))
    if route == "openai-chat":
        assert (answer_of(small).code, small.status_code) == ("unsupported_semantic", 404)
    else:
        assert 0 < small.json()["totalTokens"] < large.json()["totalTokens"]


def test_wrong_embedding_requests_are_refused(lab):
    sim, gateway = lab.site("gemini", model="gemini-embedding-001")
    text = {"content": user("a")}
    for requests, path in (
        ([], "requests"),
        ([text, {"content": user("")}], "requests[1].content"),
        ([{"content": user({"inlineData": {"data": "YQ=="}})}], "requests[0].content"),
        ([text, {**text, "outputDimensionality": 8}], "requests[1]"),
        ([{**text, "model": "models/other"}], "requests[0].model"),
    ):
        assert answer_of(post(gateway, "batchEmbedContents", {"requests": requests})).param == path
    assert not sim.traffic
    assert (
        len(post(gateway, "embedContent", {**text, "outputDimensionality": 128}).json()["embedding"]["values"]) == 128
    )


@clause("A7")
def test_every_body_captured_from_gemini_cli_is_accepted(lab, route):
    sim, gateway = lab.site(route)
    for parameter in shared_files("requests/gemini-cli/*.json"):
        (file,) = parameter.values
        body = read_shared(file)
        if "count" in file.name:
            reply = post(gateway, "countTokens", body)
            assert reply.status_code == (404 if route == "openai-chat" else 200), reply.text
        else:
            answer = generate(gateway, stream="tools" in body, **body)
            assert (answer.finish, sim.refusals) == ("STOP", []), file.name
            reply = answer.http
        assert "field.unknown_ignored" not in rules_of(reply)


@pitfall(25)
def test_a_silence_is_filled_with_blank_lines(lab):
    sim, gateway = lab.site("anthropic", {"GATEWAY_HEARTBEAT_SECONDS": "0.01"})
    sim.script(Reply(["a", "b"], pace=0.05))
    answer = generate(gateway, stream=True)
    assert (answer.text, b"\n\n\n" in answer.http.content) == ("ab", True)
    assert all(json.loads(line[6:]) for line in answer.http.text.splitlines() if line)


@clause("S15")
def test_an_answer_may_be_a_json_array(lab, route):
    sim, gateway = lab.site(route)
    schema = {"type": "ARRAY", "items": {"type": "STRING"}}
    answer = generate(gateway, generationConfig={"responseMimeType": "application/json", "responseSchema": schema})
    assert not sim.refusals
    assert isinstance(json.loads(answer.text), list)


@pitfall(10)
def test_contents_without_any_text_are_answered_or_refused_before_the_provider(lab, route):
    sim, gateway = lab.site(route)
    for contents in ([user()], [user("")], [user({})], [{"role": "model"}]):
        assert generate(gateway, contents).http.status_code in (200, 400)
    assert not sim.refusals


@clause("X5", "X6")
def test_a_capture_has_no_key_from_the_query_and_can_be_replayed(office):
    sim, gateway = office.site("anthropic", CAPTURE_ALL)
    del gateway.http.headers["authorization"]
    body = {**HI, "tools": declared(CLOCK), "generationConfig": THINKING}
    for reply in (Reply("So", reasoning="Hm.", calls=[Call("clock")]), Reply(["Half ", "of it"], fault=Fault.cut())):
        sim.script(reply)
        answer = post(gateway, f"streamGenerateContent?alt=sse&key={quote(OPERATOR_KEY)}", body)
        path = captured(gateway, answer)
        assert (answer.status_code, replay_diff(path)) == (200, "")
        assert OPERATOR_KEY not in texts_of_capture(path)


@clause("A10")
@pitfall(8)
@pytest.mark.parametrize("dialect", ["deepseek", "openrouter"])
def test_a_resumed_session_continues_without_its_signatures(lab, dialect):
    sim, gateway = lab.site("openai-chat", profile={"dialect": dialect})
    fields = {"tools": declared(CLOCK), "generationConfig": THINKING}
    sim.script(Reply(reasoning="Hm.", calls=[Call("clock")]))
    (call,) = generate(gateway, **fields).calls
    resumed = model({"functionCall": call, "thoughtSignature": "skip_thought_signature_validator"})

    answer = generate(gateway, [user("Hi"), resumed, responses_for([call]), model("Noon."), user("And?")], **fields)

    assert (answer.finish, sim.refusals) == ("STOP", [])
