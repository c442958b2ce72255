"""OpenAI's Responses as a provider, against its strict simulator."""

import base64
import json
import re

import pytest

from gateway.providers.openai_responses.state import Action, StatePayload, Thought, unpack_state
from tests.harness.chat import chat
from tests.harness.offline import plan_for, replay, selection_for, upstream_body
from tests.harness.samples import (
    ANSWER_SCHEMA,
    APPLY_PATCH,
    CLOCK,
    PATCH,
    WEATHER,
    call,
    data_url,
    image,
    output,
    outputs_for,
    png,
    said,
    user,
)
from tests.harness.sites import ALIAS
from tests.harness.snapshots import transcript
from tests.simulators import Call, Code, Reply, Search, Source
from tests.simulators.openai_responses import OpenAIResponses

THINKING = {"reasoning": {"effort": "high", "summary": "auto"}}
HOSTED = [
    {"type": "web_search"},
    {"type": "code_interpreter", "container": {"type": "auto"}},
    {"type": "image_generation"},
]
OPENAI, OTHER = (selection_for("openai_responses", model) for model in ("gpt-5.5", "qwen3"))


@pytest.fixture
def site(lab):
    return lab.site("openai-responses")


def types_sent(sim):
    return [item["type"] for item in sim.requests[-1].body["input"]]


def read(*events, selection=OPENAI):
    return replay(selection, [f"data: {json.dumps(event)}\n\n".encode() for event in events])


def event(name, **fields):
    return {"type": f"response.{name}", **fields}


def next_input(answer, selection=OPENAI):
    return upstream_body(plan_for(selection, input=[user("Hi"), *answer.output, user("More")]))["input"][1:-1]


@pytest.mark.clause("A10", "A11")
@pytest.mark.pitfall(8, 14)
def test_reasoning_phase_and_a_native_patch_go_back_with_nothing_stored(site, snapshot):
    sim, gateway = site
    sim.script(Reply("Patching.", "Edit it.", [Call("apply_patch", PATCH, "call_1")]), Reply("Done.", usage=(9, 2)))
    asked = {"tools": [APPLY_PATCH, CLOCK], "instructions": "Be brief.", **THINKING}
    first = gateway.stream("Fix it.", **asked)
    assert [item["type"] for item in first.done] == ["reasoning", "message", "custom_tool_call"]
    assert (first.done[1]["phase"], first.done[2]["input"], first.rules) == ("commentary", PATCH, set())
    second = gateway.stream([user("Fix it."), *first.done, *outputs_for(first.done)], **asked)
    assert (second.text, second.rules) == ("Done.", set())
    assert [request.body["store"] for request in sim.requests] == [False, False]
    assert re.sub(r"gAAAAAB\w+", "<sealed>", transcript(second, sim.requests[-1].body)) == snapshot


@pytest.mark.pitfall(13, 14)
def test_a_native_freeform_tool_in_a_namespace_can_be_forced_and_keeps_its_name(site):
    sim, gateway = site
    sim.script(Reply(calls=[Call("apply_patch", PATCH)]))
    tools = [{"type": "namespace", "name": "files", "description": "", "tools": [APPLY_PATCH]}]
    (made,) = gateway.ask(tools=tools, tool_choice={"type": "custom", "name": "apply_patch"}).output
    assert (made["namespace"], made["name"], made["input"]) == ("files", "apply_patch", PATCH)
    assert sim.requests[-1].body["tool_choice"] == {"type": "custom", "name": "files__apply_patch"}


def test_another_server_gets_plain_functions_and_no_hosted_tools():
    plan = plan_for(OTHER, tools=[APPLY_PATCH, {**WEATHER, "strict": True}, {"type": "web_search"}])
    assert [(tool["type"], tool["strict"]) for tool in upstream_body(plan)["tools"]] == [("function", False)] * 2
    assert {rule.id for rule in plan.rules} == {
        "tool.grammar_described",
        "tool.strict_unenforced",
        "hosted_tool.ignored",
    }


@pytest.mark.clause("A10")
def test_reasoning_without_its_following_item_is_not_sent(site):
    sim, gateway = site
    sim.script(Reply("Looking.", "Hm", [Call("clock")]))
    thought, _, made = gateway.ask(tools=[CLOCK], **THINKING).output
    answer = gateway.ask([user("Hi"), thought, made, *outputs_for([made])], tools=[CLOCK], **THINKING)
    assert (answer.rules, sim.refusals) == ({"history.reasoning_dropped"}, [])


@pytest.mark.pitfall(8)
@pytest.mark.parametrize("text", ["", "Looking."])
def test_reasoning_from_a_chat_client_is_resent_in_its_original_position(site, text):
    sim, gateway = site
    sim.script(Reply(text, "Hm", [Call("clock")]))
    asked = {"model": ALIAS, "tools": [{"type": "function", "function": {"name": "clock"}}], "reasoning_effort": "high"}
    made = gateway.sdk.chat.completions.create(messages=[said("user", "Hi")], **asked).choices[0].message
    spoken = {"role": "assistant", "content": made.content, "tool_calls": made.tool_calls}
    result = {"role": "tool", "tool_call_id": made.tool_calls[0].id, "content": "noon"}
    gateway.sdk.chat.completions.create(messages=[said("user", "Hi"), spoken, result], **asked)
    assert (types_sent(sim)[1], sim.refusals) == ("reasoning", [])


@pytest.mark.clause("R8")
def test_reasoning_that_openai_cannot_decrypt_is_dropped_after_one_rejection(lab):
    sim, profile = lab.profile("openai-responses")
    gateway = lab.gateway(lab.variables(profile), model=ALIAS)
    sim.script(Reply("Hi.", "Hm"))
    history = [user("Hi"), *gateway.ask(**THINKING).output, user("More")]
    sim._memory.__init__()
    assert all("history.refused_state_dropped" in gateway.ask(history, **THINKING).rules for _ in range(2))
    assert [request.status for request in sim.requests] == [200, 400, 200, 200]


def test_a_search_is_cited_and_resent_after_its_reasoning(site):
    sim, gateway = site
    sim.script(Reply("🌨 В Омске снег.", "Search.", search=Search("омск", [Source(cites="снег")])))
    first = gateway.stream(tools=HOSTED, **THINKING)
    (search,), (message,) = first.items("web_search_call"), first.items("message")
    assert (search["action"]["query"], search["action"]["sources"][0]["url"]) == ("омск", "https://example.com/page")
    (cited,) = message["content"][0]["annotations"]
    assert first.text[cited["start_index"] : cited["end_index"]] == "снег"
    assert not gateway.ask([user("Hi"), *first.done, user("More")], tools=HOSTED, **THINKING).rules
    assert types_sent(sim) == ["message", "reasoning", "web_search_call", "message", "message"]


def test_code_runs_and_images_are_returned_and_later_resent_as_text(site):
    sim, gateway = site
    sim.script(Reply("Here.", "Run it.", code=Code(), image=png()))
    first = gateway.stream(tools=HOSTED, **THINKING)
    (code,), (drawing,) = first.items("code_interpreter_call"), first.items("image_generation_call")
    assert (code["code"], code["outputs"]) == ("print(6 * 7)", [{"type": "logs", "logs": "42\n"}])
    assert base64.b64decode(drawing["result"]) == png()
    second = gateway.ask([user("Hi"), *first.done, user("More")], tools=HOSTED, **THINKING)
    assert (second.rules, sim.refusals) == ({"history.item_retold", "history.reasoning_dropped"}, [])
    assert "print(6 * 7)" in sim.requests[-1].seen.text


@pytest.mark.clause("A2", "A5")
def test_each_option_of_a_hosted_tool_is_sent_or_reported(site):
    sim, gateway = site
    search = {"type": "web_search", "external_web_access": False, "filters": {"allowed_domains": ["example.com"]}}
    drawing = {"type": "image_generation", "size": "1024x1024"}
    assert not gateway.ask(tools=[search, drawing], tool_choice={"type": "image_generation"}, max_tool_calls=2).rules
    body = sim.requests[-1].body
    assert (body["tools"], body["max_tool_calls"], sim.requests[-1].seen.forced) == ([search, drawing], 2, "image")
    assert gateway.ask(tools=[{**drawing, "model": "gpt-image-2", "partial_images": 2}]).rules == {
        "tool.option_ignored"
    }
    assert sim.requests[-1].body["tools"] == [drawing]


@pytest.mark.parametrize("model", OpenAIResponses.models)
@pytest.mark.parametrize("effort", [None, "none", "max"])
def test_each_model_gets_only_parameters_that_it_accepts(lab, model, effort):
    sim, gateway = lab.site("openai-responses", model=model)
    answer = gateway.ask(reasoning={"effort": effort, "summary": "auto"}, temperature=0.2, text={"verbosity": "low"})
    body = sim.requests[-1].body
    assert answer.text == "Hello"
    assert ("temperature" in body) != ("openai.sampling_ignored" in answer.rules)
    assert ("include" in body) == ("reasoning" in body) == ("text" in body) == (model != "gpt-4.1-mini")


@pytest.mark.pitfall(11)
def test_files_from_the_user_and_from_a_tool_are_sent(site):
    sim, gateway = site
    files = [
        image(detail="original"),
        {"type": "input_image", "file_id": "file-abc"},
        {"type": "input_file", "file_data": data_url(b"%PDF-1.4", "application/pdf")},
        {"type": "input_file", "file_url": f"{sim.base_url}/paper.pdf"},
    ]
    assert not gateway.ask([user("See", *files), call("a"), output("a", files)], tools=[WEATHER]).rules
    seen = sim.requests[-1].seen
    wanted = [png(), "file-abc", b"%PDF-1.4", f"{sim.base_url}/paper.pdf"]
    assert [media.data or media.url for media in seen.messages[0].media] == wanted
    assert [media.data or media.url for media in seen.results[0].media] == wanted


@pytest.mark.pitfall(17)
@pytest.mark.parametrize(
    ("answer", "strict"),
    [
        ({"anyOf": [{"type": "null"}, {"type": "array", "items": ANSWER_SCHEMA}]}, True),
        ({**ANSWER_SCHEMA, "properties": {"not": {"type": "string"}}, "required": ["not"]}, True),
        ({"type": "array", "items": WEATHER["parameters"]}, False),
        ({**ANSWER_SCHEMA, "required": []}, False),
        ({**ANSWER_SCHEMA, "required": 7}, False),
        ({"type": "string", "oneOf": [{"const": "a"}]}, False),
        ({"type": ["array", "null"]}, False),
        (True, False),
    ],
)
def test_strict_is_sent_only_with_a_schema_that_openai_accepts(answer, strict):
    schema = {**ANSWER_SCHEMA, "properties": {"answer": answer}}
    plan = plan_for(OPENAI, tools=[{**WEATHER, "parameters": schema, "strict": True}])
    assert upstream_body(plan)["tools"][0]["strict"] is strict
    assert [rule.id for rule in plan.rules] == ([] if strict else ["tool.strict_unenforced"])


@pytest.mark.parametrize("given", [{}, {"strict": False}, {"strict": True}])
def test_strict_on_a_tool_is_sent_as_the_client_gave_it(given):
    plan = plan_for(OPENAI, tools=[{"type": "function", "name": "reply", "parameters": ANSWER_SCHEMA, **given}])
    (tool,) = upstream_body(plan)["tools"]
    assert {name: value for name, value in tool.items() if name == "strict"} == given


def test_a_chat_tool_without_strict_is_sent_as_not_strict(site):
    sim, gateway = site
    chat(gateway, tools=[{"type": "function", "function": {"name": "reply", "parameters": ANSWER_SCHEMA}}])
    assert sim.requests[-1].body["tools"][0]["strict"] is False


# OpenAI refuses this schema in strict mode, because it allows additional properties.
OPEN_SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer", "maximum": 100}}}


@pytest.mark.parametrize(("amount", "status"), [(5, 200), (5000, 502)])
def test_the_gateway_checks_a_strict_tool_that_openai_cannot_enforce(site, amount, status):
    sim, gateway = site
    sim.script(Reply(calls=[Call("pay", json.dumps({"amount": amount}))]))
    tool = {"type": "function", "name": "pay", "parameters": OPEN_SCHEMA, "strict": True}
    assert gateway.ask(tools=[tool], stream=False).http.status_code == status


@pytest.mark.parametrize(
    ("keywords", "amount", "status"),
    [({}, 5, 200), ({}, 5000, 502), ({"patternProperties": {"^x": {}}, "unevaluatedProperties": False}, 5, 400)],
    ids=["valid", "invalid", "cannot be checked"],
)
def test_the_gateway_checks_a_strict_format_that_openai_cannot_enforce(site, keywords, amount, status):
    sim, gateway = site
    sim.script(Reply(json.dumps({"amount": amount})))
    output_format = {"type": "json_schema", "name": "pay", "schema": OPEN_SCHEMA | keywords, "strict": True}
    assert gateway.ask(text={"format": output_format}, stream=False).http.status_code == status


def test_json_output_in_both_forms(site):
    _, gateway = site
    schema = {"type": "json_schema", "name": "reply", "schema": ANSWER_SCHEMA, "strict": True}
    assert "answer" in json.loads(gateway.ask(text={"format": schema}, tools=[CLOCK]).text)
    assert gateway.ask(text={"format": {"type": "json_object"}}).text == "{}"


@pytest.mark.clause("S2")
def test_tokens_are_counted_by_the_provider(site):
    _, gateway = site
    asked = {"input": "Count these words, please.", "tools": [WEATHER]}
    counted = gateway.sdk.responses.input_tokens.count(model=ALIAS, **asked).input_tokens
    assert counted == gateway.ask(**asked).response["usage"]["input_tokens"]


def message(*parts):
    return {"type": "message", "content": [{"type": "output_text", **part} for part in parts]}


@pytest.mark.pitfall(19)
@pytest.mark.parametrize("form", ["plain", "final event", "done events"])
def test_content_that_was_not_streamed_is_read_from_the_items(form):
    link = {"type": "url_citation", "url": "https://example.com/", "title": "", "start_index": 0, "end_index": 4}
    items = [
        {"type": "reasoning", "summary": [{"text": "One."}, {"text": "Two."}], "encrypted_content": "gAAAA"},
        message({"text": "Там "}, {"text": "снег.", "annotations": [link]}),
        {"type": "novelty", "arguments": {}, "content": 1},
        call("a"),
    ]
    response = {"status": "completed", "output": items}
    if form == "plain":
        answer = replay(OPENAI, [json.dumps(response).encode()], "application/json")
    else:
        done = [event("output_item.done", output_index=at, item=item) for at, item in enumerate(items)]
        answer = read(
            *done * (form == "done events"), event("novelty", delta={}), event("completed", response=response)
        )
    thought, text, made = answer.done
    (cited,) = text["content"][0]["annotations"]
    assert (thought["summary"][0]["text"], made["arguments"]) == ("One.\n\nTwo.", '{"city":"Omsk"}')
    assert (answer.text, cited["start_index"], cited["end_index"]) == ("Там снег.", 4, 8)


def test_unencrypted_reasoning_is_resent_as_text_to_the_same_server():
    answer = read(
        event("output_item.added", item={"type": "reasoning", "id": "rs_1", "encrypted_content": ""}),
        event("reasoning_text.delta", item_id="rs_1", delta="Hm"),
        event("output_text.delta", item_id="msg_1", delta="Hi"),
        event("completed", response={}),
        selection=OTHER,
    )
    content = [{"type": "reasoning_text", "text": "Hm"}]
    assert next_input(answer, OTHER)[0] == {"type": "reasoning", "id": "rs_1", "summary": [], "content": content}


def test_overlapping_hosted_runs_keep_their_results_in_later_turns():
    code = {"type": "code_interpreter_call", "status": "completed", "code": "1 + 1"}
    search = {"type": "web_search_call", "status": "completed", "action": {"type": "search", "query": "omsk"}}
    steps = list(enumerate([code, search]))
    answer = read(
        *(event("output_item.added", output_index=at, item={"type": item["type"]}) for at, item in steps),
        *(event("output_item.done", output_index=at, item=item) for at, item in reversed(steps)),
        event("completed", response={}),
    )
    assert (answer.output[0]["code"], answer.output[1]["action"]["query"]) == ("1 + 1", "omsk")
    first, second = next_input(answer)
    assert "1 + 1" in first["content"] and "omsk" in second["content"]


@pytest.mark.pitfall(26, 27, 29)
@pytest.mark.parametrize(
    ("last", "code"),
    [
        (event("failed", response={"error": {"code": "context_length_exceeded"}}), "context_length_exceeded"),
        ({"type": "error", "code": "context_length_exceeded"}, "context_length_exceeded"),
        (event("failed", response={"instructions": "maximum context length"}), "provider_failure"),
        (event("incomplete", response={"incomplete_details": {"reason": "bored"}}), "provider_failure"),
        (event("function_call_arguments.delta", output_index=5, delta="{}"), "provider_protocol_error"),
        (event("in_progress"), "provider_protocol_error"),
    ],
)
def test_a_reply_that_does_not_complete_keeps_its_cause(last, code):
    assert read(last).error["code"] == code


@pytest.mark.clause("A10")
def test_state_that_clients_have_saved_stays_readable():
    saved = b'{"thoughts":[{"encrypted":"gA"},{"text":"Hm","id":"rs_1"}],"before":"message"}'
    assert unpack_state(saved) == StatePayload(
        thoughts=[Thought("gA"), Thought(text="Hm", id="rs_1")], before="message"
    )
    assert unpack_state(b'{"search":{"type":"search","query":"omsk"}}') == StatePayload(Action("search", "omsk"))
    assert unpack_state(b'{"search":{"type":7}}') is None
