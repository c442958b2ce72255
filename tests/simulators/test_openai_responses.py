"""OpenAI's SDK works against the simulator, and each rule refuses what breaks it."""

import openai
import pytest

from tests.simulators import Call, Code, Fault, Reply, Search, Source
from tests.simulators.openai_responses import OpenAIResponses
from tests.simulators.probe import NO_ROOTS, assert_refused, connect, payloads

USER = {"role": "user", "content": "Hi"}
CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "ok"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}
TOOL = {"type": "function", "name": "f", "parameters": {"type": "object", "properties": {"a": {"type": "string"}}}}
STATELESS = {
    "store": False,
    "include": ["reasoning.encrypted_content"],
    "reasoning": {"effort": "low", "summary": "auto"},
}


def ask(*items, **fields):
    return {"model": "gpt-5.4", "input": [USER, *items], **fields}


def post(sim, body):
    with connect(sim, {"Authorization": f"Bearer {sim.key}"}) as http:
        return http.post("/v1/responses", json=body)


@pytest.fixture
def sim():
    with OpenAIResponses() as sim:
        yield sim


@pytest.fixture
def responses(sim):
    http = openai.DefaultHttpxClient(verify=NO_ROOTS, trust_env=False)
    with openai.OpenAI(base_url=sim.base_url, api_key=sim.key, max_retries=0, http_client=http) as client:
        yield client.responses


def test_the_sdk_gets_text_and_continues_a_stored_response(sim, responses):
    first = responses.create(**ask())
    responses.create(model=sim.model, input="More", previous_response_id=first.id)
    assert (responses.retrieve(first.id).output_text, sim.requests[1].seen.text) == ("Hello", "Hi\nHello\nMore")
    assert responses.input_tokens.count(**ask()).input_tokens == 1
    compacted = [item.to_dict(warnings=False) for item in responses.compact(**ask()).output]
    assert responses.create(**ask(*compacted)).status == "completed"


def test_the_sdk_makes_a_streamed_round_trip_with_encrypted_reasoning(sim, responses):
    sim.script(Reply("Wait", reasoning=["H", "m"], calls=[Call("f", {"city": "Omsk"}, "a")]))
    events = list(responses.create(**ask(tools=[TOOL], **STATELESS), stream=True))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    items = [event.item for event in events if event.type == "response.output_item.done"]
    responses.create(**ask(*items, OUTPUT, tools=[TOOL], **STATELESS))
    replayed = sim.requests[1].seen.messages[1]
    assert (replayed.reasoning, replayed.text, replayed.calls) == ("Hm", "Wait", [Call("f", {"city": "Omsk"})])


def test_the_sdk_gets_hosted_steps_and_citations(sim, responses):
    sim.script(Reply("Идёт снег.", search=Search(sources=[Source(cites="снег")]), code=Code(), image=b"x"))
    tools = [{"type": kind} for kind in ("web_search", "code_interpreter", "image_generation")]
    with responses.stream(**ask(tools=tools)) as stream:
        search, code, image, message = stream.get_final_response().output
    [note] = message.content[0].annotations
    assert (search.action.query, code.code, image.result) == ("example", "print(6 * 7)", "eA==")
    assert (note.start_index, note.end_index) == (5, 9)


BROKEN = [
    (ask(CALL), 400, "No tool output found for function call a"),
    (ask(OUTPUT), 400, "No tool call found for function call output with call_id a"),
    (ask({**CALL, "call_id": "a" * 65}), 400, "string too long"),
    (ask({**CALL, "call_id": ""}), 400, "empty string"),
    (ask(tools=[{**TOOL, "name": "a.b"}]), 400, "does not match pattern"),
    (ask({**CALL, "id": "item_1"}, OUTPUT), 400, "Expected an ID that begins with 'fc'"),
    (ask(THOUGHT, store=False), 404, "Items are not persisted when `store` is set to false"),
    (ask({"type": "item_reference", "id": "msg_1"}), 404, "not found"),
    (ask(previous_response_id="resp_1"), 400, "Previous response"),
    (ask({**THOUGHT, "summary": None}), 400, "Missing required parameter: 'input[1].summary'"),
    (ask({**THOUGHT, "content": [{}]}), 400, "maximum length 0"),
    (ask({**THOUGHT, "encrypted_content": "foreign"}), 400, "could not be verified"),
    (ask({"type": "compaction", "encrypted_content": "foreign"}), 400, "could not be verified"),
    (ask({"role": "assistant", "content": [{"type": "input_text", "text": "x"}]}), 400, "'output_text', 'refusal'"),
    (ask({"role": "user", "content": [{"type": "output_text", "text": "x"}]}), 400, "'input_text'"),
    (ask(max_tokens=20), 400, "Unknown parameter: 'max_tokens'"),
    (ask(max_output_tokens=15), 400, ">= 16"),
    (ask(model="gpt-5.5", temperature=0.5), 400, "'temperature' is not supported"),
    (ask(tools=[{**TOOL, "strict": True}]), 400, "'additionalProperties' is required"),
    (
        ask(tools=[{**TOOL, "strict": True, "parameters": {**TOOL["parameters"], "additionalProperties": False}}]),
        400,
        "every key in properties",
    ),
    (ask(text={"format": {"type": "json_object"}}), 400, "the word 'json'"),
    (ask(model="nobody"), 400, "does not exist"),
]


@pytest.mark.parametrize(("body", "status", "text"), BROKEN, ids=[row[2] for row in BROKEN])
def test_a_broken_rule_is_refused(sim, body, status, text):
    assert_refused(sim, post(sim, body), status, text)


def test_reasoning_comes_back_whole_and_with_its_following_item(sim):
    sim.script(Reply("Yes", reasoning="Hm"))
    events = payloads(post(sim, ask(**STATELESS, stream=True)))
    added, (thought, message) = events[2]["item"], events[-1]["response"]["output"]
    assert_refused(sim, post(sim, ask(added, message, USER, **STATELESS)), 400, "could not be verified")
    assert_refused(sim, post(sim, ask(thought, USER, **STATELESS)), 400, "without its required following item")
    assert post(sim, ask(thought, message, USER, **STATELESS)).status_code == 200


def test_a_cut_call_is_done_but_incomplete(sim):
    sim.script(Reply(calls=[Call("f", {"city": "Omsk"})], fault=Fault.cut_call()))
    *_, done, last = payloads(post(sim, ask(stream=True)))
    assert (done["item"]["status"], done["item"]["arguments"]) == ("incomplete", '{"city"')
    assert last["response"]["incomplete_details"] == {"reason": "max_output_tokens"}
