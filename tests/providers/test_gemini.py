"""Behaviour specific to Gemini, tested against its simulator."""

import base64

import pytest

from gateway.core.envelope import ProviderState, decode_state, encode_state
from tests.harness.samples import CLOCK, WEATHER, call, data_url, image, output, outputs_for, png, said, user
from tests.harness.snapshots import translation
from tests.simulators import Call, Code, Reply, Search, Source

OLDER = "gemini-2.5-flash"
SEARCH = {"type": "web_search"}
TOOLS = [WEATHER, CLOCK]
CALLS = Reply("Looking.", reasoning="Надо узнать.", calls=[Call("weather", {"city": "Omsk"}), Call("clock")])
# The level or the budget that is sent for the efforts none, minimal, medium and max.
MODELS = {
    "gemini-2.0-flash": [None, None, None, None],
    "gemini-2.5-flash": [0, 1024, 8192, 24_576],
    "gemini-2.5-pro": [1024, 1024, 8192, 32_768],
    "gemini-3-flash-preview": ["MINIMAL", "MINIMAL", "MEDIUM", "HIGH"],
    "gemini-3.1-pro-preview": ["LOW", "LOW", "MEDIUM", "HIGH"],
    "gemini-3.7-flash": ["LOW", "LOW", "MEDIUM", "HIGH"],
    "gemini-flash-latest": ["LOW", "LOW", "MEDIUM", "HIGH"],
}


def signatures_in(sim, turn):
    """For each part of that turn of the last request, whether it has a signature that the simulator issued."""
    parts = sim.requests[-1].body["contents"][turn]["parts"]
    return [base64.b64decode(part.get("thoughtSignature", "")) in sim.signatures for part in parts]


@pytest.mark.parametrize("model", MODELS)
def test_each_model_gets_the_thinking_config_and_tools_that_it_accepts(lab, model):
    sim, gateway = lab.site("gemini", model=model)
    history = [call("eval:1"), output("eval:1", [image()]), said("assistant", "Done.")]
    fields = {"tools": [WEATHER, SEARCH], "text": {"format": {"type": "json_object"}}}
    for effort in ("none", "minimal", "medium", "max"):
        sim.script(Reply("{}"))
        assert gateway.ask(history, reasoning={"effort": effort}, **fields).response, sim.refusals
    sent = [request.body["generationConfig"].get("thinkingConfig", {}) for request in sim.requests]
    assert [each.get("thinkingLevel", each.get("thinkingBudget")) for each in sent] == MODELS[model]
    assert [media.data for media in sim.requests[0].seen.media] == [png()]


@pytest.mark.clause("A11")
@pytest.mark.pitfall(8)
def test_signatures_are_resent_on_their_original_parts(lab):
    sim, gateway = lab.site("gemini")
    history = [user("Weather?")]
    for reply in (CALLS, Reply("Snow.", reasoning="So."), "Bye."):
        sim.script(reply)
        answer = gateway.stream(history, tools=TOOLS)
        assert (answer.status, answer.rules) == ("completed", set())
        history += [*answer.done, *(outputs_for(answer.done) or [user("Thanks")])]
    assert (signatures_in(sim, 1), signatures_in(sim, 3)) == ([False, True, False], [True])
    assert sim.requests[2].body["contents"][:3] == sim.requests[1].body["contents"]


@pytest.mark.pitfall(8)
def test_a_chat_client_returns_the_signature_in_its_call_ids(lab):
    sim, gateway = lab.site("gemini")
    tools = [{"type": "function", "function": {"name": name}} for name in ("weather", "clock")]
    fields = {**gateway.defaults, "tools": tools, "seed": 2**32 + 7, "stop": "END"}
    sim.script(CALLS)
    message = gateway.sdk.chat.completions.create(messages=[said("user", "Hi")], **fields).choices[0].message
    spoken = message.model_dump(include={"role", "content", "tool_calls"})
    results = [{"role": "tool", "tool_call_id": each.id, "content": "ok"} for each in message.tool_calls]
    gateway.sdk.chat.completions.create(messages=[said("user", "Hi"), spoken, *results], **fields)
    assert signatures_in(sim, 1) == [False, True, False]
    config = sim.requests[-1].body["generationConfig"]
    assert (config["seed"], config["stopSequences"]) == (7, ["END"])


@pytest.mark.clause("R8")
def test_a_rejected_signature_is_replaced_with_the_placeholder(lab):
    sim, gateway = lab.site("gemini")
    sim.script(CALLS)
    first = gateway.ask(tools=TOOLS)
    sim.signatures.clear()
    answer = gateway.ask([user("Hi"), *first.output, *outputs_for(first.output)], tools=TOOLS)
    assert "history.refused_state_dropped" in answer.rules
    assert [request.status for request in sim.requests] == [200, 400, 200]


@pytest.mark.clause("A10")
@pytest.mark.parametrize(
    "payload", [b"\xff", b"{}", b'{"signature":"a b"}', b'{"signature":"c2ln","call":-1}', b'{"steps":[{"text":"x"}]}']
)
def test_invalid_state_is_dropped(lab, payload):
    sim, gateway = lab.site("gemini")
    sim.script(Reply(calls=[Call("clock")]))
    thought, called = gateway.ask(tools=TOOLS).output
    thought["encrypted_content"] = encode_state(
        ProviderState(decode_state(thought["encrypted_content"]).origin, payload)
    )
    answer = gateway.ask([user("Hi"), thought, called, *outputs_for([called])], tools=TOOLS)
    assert (answer.rules, sim.refusals) == ({"history.foreign_state_dropped"}, [])


@pytest.mark.parametrize(
    ("model", "functions", "replayed"),
    [
        (OLDER, [], ["executableCode", "codeExecutionResult", "text"]),
        (None, TOOLS, ["toolCall", "toolResponse", "executableCode", "codeExecutionResult", "text", "functionCall"]),
    ],
)
def test_hosted_tool_runs_are_reported_cited_and_resent(lab, model, functions, replayed):
    sim, gateway = lab.site("gemini", model=model)
    tools = [SEARCH, {"type": "code_interpreter", "container": {"type": "auto"}}, *functions]
    calls = [Call("clock")] if functions else []
    sim.script(Reply("Ёж 🦔 спит зимой.", search=Search("ёж", [Source(cites="спит")]), code=Code(), calls=calls))
    answer = gateway.stream([user("Hi")], tools=tools)
    [note] = answer.items("message")[0]["content"][0]["annotations"]
    assert answer.text[note["start_index"] : note["end_index"]] == "спит"
    assert [item["action"]["query"] for item in answer.items("web_search_call")] == ["ёж"]
    assert answer.items("code_interpreter_call")[0]["outputs"] == [{"type": "logs", "logs": "42\n"}]
    history = [user("Hi"), *answer.output, *outputs_for(answer.output), user("On")]
    assert answer.rules == gateway.ask(history, tools=tools).rules == set()
    assert [next(iter(part)) for part in sim.requests[-1].body["contents"][1]["parts"]] == replayed


def test_an_image_model_generates_an_image(lab):
    sim, gateway = lab.site("gemini", model="gemini-2.5-flash-image")
    sim.script(Reply("Here.", image=png()))
    tools = [{"type": "image_generation", "size": "1536x1024"}]
    answer = gateway.stream(tools=tools)
    assert base64.b64decode(answer.items("image_generation_call")[0]["result"]) == png()
    assert (answer.rules, sim.requests[0].body["generationConfig"]["imageConfig"]) == (set(), {"aspectRatio": "3:2"})
    assert gateway.ask([user("Hi"), *answer.output, user("Again")], tools=tools).status == "completed"


def test_a_forced_hosted_tool_is_prompted_and_an_excluded_one_is_not_sent(lab):
    sim, gateway = lab.site("gemini")
    assert gateway.ask(tools=[SEARCH, WEATHER], tool_choice=SEARCH).rules == {"tool_choice.unenforced"}
    assert gateway.ask(tools=[SEARCH, WEATHER], tool_choice="none").rules == set()
    assert [(each.seen.hosted, each.seen.tool_choice) for each in sim.requests] == [(["search"], "auto"), ([], "none")]


def test_tokens_are_counted_and_models_listed_by_the_provider(lab):
    sim, gateway = lab.site("gemini")
    body = gateway.body("Count me, please.", tools=[WEATHER], instructions="Be brief.")
    counted = gateway.http.post("/responses/input_tokens", json=body).json()["input_tokens"]
    assert counted == gateway.ask(**body).response["usage"]["input_tokens"]
    assert list(gateway.run(gateway.pipeline.routes.all[0].handler.list_models({}))) == list(sim.models)


def test_an_embedding_model_embeds_texts_and_does_nothing_else(lab):
    _, gateway = lab.site("gemini", model="gemini-embedding-001")
    reply = gateway.sdk.embeddings.create(input=["ёж", "уж"], dimensions=8, **gateway.defaults)
    assert [len(item.embedding) for item in reply.data] == [8, 8]
    for refused in ([[1, 2]], ["a"] * 101):
        assert gateway.http.post("/embeddings", json=gateway.body(refused)).json()["error"]["param"] == "input"
    assert gateway.ask().error["code"] == "unsupported_semantic"


@pytest.mark.clause("A2", "A8")
@pytest.mark.parametrize("model", [OLDER, "gemini-3.7-flash"])
def test_the_upstream_body(lab, snapshot, model):
    sim, gateway = lab.site("gemini", model=model)
    pdf = {"type": "input_file", "filename": "a.pdf", "file_data": data_url(b"%PDF-1.4", "application/pdf")}
    sound = {"type": "input_audio", "audio_url": data_url(b"RIFF", "audio/wav")}
    history = [user("Look.", pdf), call("a"), call("b"), output("b", '{"$ref": "x"}'), output("a", [image(), sound])]
    shape = {
        "type": "object",
        "properties": {"kind": {"const": "a"}, "next": {"$ref": "#/$defs/n", "description": "More."}},
        "$defs": {"n": {"type": "integer"}},
    }
    answer = gateway.ask(
        history,
        instructions="Be brief.",
        tools=[WEATHER, SEARCH],
        tool_choice="required",
        text={"format": {"type": "json_schema", "name": "answer", "schema": shape}},
        temperature=0.5,
        max_output_tokens=4000,
        service_tier="flex",
        reasoning={"effort": "high"},
    )
    assert answer.rules == (
        {"hosted_tool.ignored", "gemini.format_as_text"} if model == OLDER else {"gemini.sampling_ignored"}
    )
    assert translation(answer, sim.requests[0].body) == snapshot
