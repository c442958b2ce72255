"""Google's SDK works against the simulator, and each rule refuses what breaks it."""

import base64

import pytest
from google import genai

from tests.simulators import Call, Code, Fault, Reply, Search, Source
from tests.simulators.gemini import Gemini
from tests.simulators.probe import NO_ROOTS, assert_refused, connect, payloads

OLD, NEW = "gemini-2.5-flash", "gemini-3-flash-preview"
DUMMY = base64.b64encode(b"skip_thought_signature_validator").decode()
CALL = {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": DUMMY}
BLOB = {"inlineData": {"mimeType": "image/png", "data": "eA=="}}
TEXT = {"text": "Hi"}


def user(*parts):
    return {"role": "user", "parts": parts}


def model(*parts):
    return {"role": "model", "parts": parts}


def response(**fields):
    return {"functionResponse": {"name": "f", "response": {"output": "ok"}, **fields}}


def functions(**fields):
    return {"functionDeclarations": [{"name": "f", **fields}]}


def ask(*contents, **fields):
    return {"contents": [user(TEXT), *contents], **fields}


def thinking(**config):
    return ask(generationConfig={"thinkingConfig": config})


def post(sim, name, body, method="generateContent"):
    with connect(sim, {"x-goog-api-key": sim.key}) as http:
        return http.post(f"/v1beta/models/{name}:{method}", json=body)


@pytest.fixture
def sim():
    with Gemini() as sim:
        yield sim


@pytest.fixture
def models(sim):
    transport = {"verify": NO_ROOTS, "trust_env": False}
    options = {
        "base_url": sim.origin,
        "api_version": "v1beta",
        "client_args": transport,
        "async_client_args": {**transport, "ssl": NO_ROOTS},
    }
    with genai.Client(api_key=sim.key, vertexai=False, http_options=options) as client:
        yield client.models


def test_the_sdk_gets_text_and_the_small_endpoints(sim, models):
    sim.script(Reply("Привет", usage=(10, 5, 4, 2)))
    answer = models.generate_content(model=OLD, contents="Hi")
    usage = answer.usage_metadata
    assert (answer.text, usage.prompt_token_count, usage.candidates_token_count) == ("Привет", 10, 3)
    assert models.count_tokens(model=OLD, contents="12345").total_tokens == 2
    assert [each.name for each in models.list()] == [f"models/{name}" for name in sim.models]
    assert len(models.embed_content(model="gemini-embedding-001", contents="a").embeddings[0].values) == 3072


def test_the_sdk_makes_a_streamed_round_trip_with_a_signature(sim, models):
    sim.script(Reply(reasoning="Hm", calls=[Call("f", {"city": "Omsk"})]))
    config = {"tools": [functions()], "thinking_config": {"include_thoughts": True, "thinking_level": "low"}}
    chunks = models.generate_content_stream(model=NEW, contents="Hi", config=config)
    thought, call, _ = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    result = response(id=call.function_call.id)
    history = [genai.types.Content(**each) for each in (user(TEXT), model(thought, call), user(result))]
    assert models.generate_content(model=NEW, contents=history, config=config).text == "Hello"
    seen = sim.requests[1].seen
    assert (seen.messages[1].reasoning, seen.calls, seen.text) == ("Hm", [Call("f", {"city": "Omsk"})], "Hi\nok")


def test_the_sdk_gets_citations_in_bytes_and_two_finish_reasons(sim, models):
    sim.script(Reply("Идёт снег.", search=Search(sources=[Source(cites="снег")]), code=Code()))
    config = {"tools": [{"google_search": {}}, {"code_execution": {}}]}
    candidates = [c.candidates[0] for c in models.generate_content_stream(model=OLD, contents="Hi", config=config)]
    segment = candidates[-1].grounding_metadata.grounding_supports[0].segment
    assert (segment.start_index, segment.end_index) == (9, 17)
    assert [candidate.finish_reason for candidate in candidates] == ["STOP", None, "STOP"]


JSON = {"responseMimeType": "application/json"}
BOTH = [functions(), {"googleSearch": {}}]
BROKEN = [
    (NEW, ask(messages=[]), 'Unknown name "messages": Cannot find field'),
    (NEW, ask({"role": "assistant", "parts": [TEXT]}), "valid role"),
    (NEW, {"contents": []}, "contents is not specified"),
    (NEW, ask(user()), "parts must not be empty"),
    (NEW, ask(user({"text": ""})), "one initialized field"),
    ("gemini-3.6-flash", ask(model(TEXT)), "ending with a model turn"),
    (NEW, ask(model(TEXT), model(CALL), user(response())), "call turn comes immediately after a user turn"),
    (NEW, ask(user(response())), "immediately after a function call turn"),
    (NEW, ask(model(CALL, CALL), user(response()), user(response())), "number of function response parts"),
    (NEW, ask(model(CALL), user(response(name="g"))), "name, id and order"),
    (NEW, ask(model({**CALL, "functionCall": {"name": "f", "id": "a"}}), user(response())), "name, id and order"),
    (NEW, ask(model(CALL), user(response(), TEXT)), "ending with a model turn"),
    (NEW, ask(model({"functionCall": {"name": "f", "args": "{}"}})), "function_call.args"),
    (NEW, ask(model(CALL), user(response(response="ok"))), "function_response.response"),
    (NEW, ask(model(CALL), user(response(response={"a": [{"$ref": "#/b"}]}))), "does not match to a display_name"),
    (NEW, ask(tools=[functions(name="1f")]), "Invalid function name"),
    (NEW, ask(tools=[functions(parameters={"additionalProperties": False})]), 'Unknown name "additionalProperties" at'),
    (NEW, ask(tools=[functions(parameters={}, parameters_json_schema={})]), "must not be set with parameters"),
    (NEW, ask(model({**CALL, "thoughtSignature": None}), user(response())), "missing a thought_signature"),
    (NEW, ask(model({**CALL, "thoughtSignature": "eA=="}), user(response())), "Corrupted thought signature"),
    (NEW, thinking(thinkingBudget=1, thinkingLevel="LOW"), "only one of"),
    (NEW, thinking(thinkingBudget=1), "budget is not supported"),
    (OLD, thinking(thinkingLevel="LOW"), "level is not supported"),
    ("gemini-2.5-pro", thinking(thinkingBudget=0), "budget 0 is invalid"),
    ("gemini-3.7-flash", thinking(thinkingLevel="MINIMAL"), "MINIMAL is not supported"),
    (OLD, ask(tools=[functions()], generationConfig=JSON), "response mime type: 'application/json' is unsupported"),
    (OLD, ask(tools=BOTH), "cannot be combined"),
    (OLD, ask(toolConfig={"includeServerSideToolInvocations": True}), "not enabled"),
    (OLD, ask(model(CALL), user(response(parts=[BLOB]))), "Multimodal function responses"),
    (NEW, ask(tools=BOTH), "Please enable tool_config.include_server_side_tool_invocations"),
    (NEW, ask(toolConfig={"functionCallingConfig": {"mode": "AUTO"}}), "without function_declarations"),
    (NEW, ask(generationConfig={"responseJsonSchema": {}}), "needs the response mime type"),
]


@pytest.mark.parametrize(("name", "body", "text"), BROKEN, ids=[row[2] for row in BROKEN])
def test_a_broken_rule_is_refused(sim, name, body, text):
    assert_refused(sim, post(sim, name, body), 400, text)


def test_a_signature_is_good_for_its_own_model_and_needed_in_the_current_turn_alone(sim):
    sim.script(Reply(calls=[Call("f", id="a")]))
    content = post(sim, NEW, ask()).json()["candidates"][0]["content"]
    assert_refused(sim, post(sim, "gemini-3-pro-preview", ask(content, user(response(id="a")))), 400, "Invalid thought")
    earlier = ask(model({**CALL, "thoughtSignature": None}), user(response()), user(TEXT))
    assert post(sim, NEW, earlier).status_code == 200


def test_a_stream_is_an_array_unless_events_are_asked_for(sim):
    assert len(post(sim, NEW, ask(), "streamGenerateContent").json()) == 2
    assert len(payloads(post(sim, NEW, ask(), "streamGenerateContent?alt=sse"))) == 2


def test_errors_carry_their_meaning_in_the_details(sim):
    sim.script(Fault.status(401), Fault.status(429, retry_after=48))
    bad_key, limited = post(sim, NEW, ask()), post(sim, NEW, ask())
    assert (bad_key.status_code, bad_key.json()["error"]["details"][0]["reason"]) == (400, "API_KEY_INVALID")
    assert (limited.headers.get("retry-after"), limited.json()["error"]["details"][0]["retryDelay"]) == (None, "48s")
