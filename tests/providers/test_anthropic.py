"""Behaviour specific to Anthropic, tested against its simulator."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.envelope import ProviderState, decode_state, encode_state
from gateway.providers.anthropic import schema
from gateway.providers.resuming import MAX_CONTINUATIONS
from tests.harness.gateway import rules_of
from tests.harness.samples import ANSWER_SCHEMA, CLOCK, WEATHER, call, data_url, image, output, outputs_for, said, user
from tests.harness.snapshots import translation
from tests.simulators import Call, Code, Reply, Search, Source

HAIKU, SIGNS_PREFIX = "claude-haiku-4-5", "claude-opus-5-5"
ADAPTIVE = {"type": "adaptive", "display": "summarized"}
SEARCH = {"type": "web_search"}
CALLS = Reply("Looking.", reasoning="Надо узнать.", calls=[Call("weather", {"city": "Omsk"}), Call("clock")])
# The window, the output limit, and the `thinking` that is sent for the efforts none and high.
MODELS = {
    "claude-opus-4-1-20250805": (200_000, 32_000, None, {"type": "enabled", "budget_tokens": 16_000}),
    "claude-sonnet-4-20250514": (200_000, 64_000, None, {"type": "enabled", "budget_tokens": 16_384}),
    "claude-haiku-4-5-20251001": (200_000, 64_000, None, {"type": "enabled", "budget_tokens": 16_384}),
    "claude-sonnet-4-6": (1_000_000, 128_000, None, ADAPTIVE),
    "claude-opus-4-8": (1_000_000, 128_000, None, ADAPTIVE),
    "claude-opus-5": (1_000_000, 128_000, {"type": "disabled"}, ADAPTIVE),
    "claude-haiku-5-5": (1_000_000, 128_000, {"type": "disabled"}, ADAPTIVE),
    "claude-sonnet-5-5": (1_000_000, 128_000, {"type": "between_tools"}, ADAPTIVE),
    "claude-sonnet-5-6": (1_000_000, 128_000, ADAPTIVE, ADAPTIVE),
    "claude-fable-5": (1_000_000, 128_000, ADAPTIVE, ADAPTIVE),
    "claude-opus-7": (1_000_000, 128_000, ADAPTIVE, ADAPTIVE),
}


def as_json(schema):
    return {"format": {"type": "json_schema", "name": "answer", "schema": schema}}


def types_in(message):
    return [block["type"] for block in message["content"]]


def chat(gateway, messages=None, **fields):
    body = {**gateway.defaults, "messages": messages or [said("user", "Hi")], **fields}
    reply = gateway.http.post("/chat/completions", json=body)
    assert reply.status_code == 200, reply.text
    return reply


@pytest.mark.parametrize("model", MODELS)
def test_each_model_accepts_every_combination_of_effort_sampling_and_tool_choice(lab, model):
    sim, gateway = lab.site("anthropic", model=model)
    window, limit, off, on = MODELS[model]
    route = gateway.pipeline.routes.all[0]
    assert route.select(gateway.defaults["model"], None).context_window == window
    for effort, thinking in (("none", off), ("high", on)):
        assert gateway.ask(reasoning={"effort": effort}).status == "completed"
        assert (sim.requests[-1].body.get("thinking"), sim.requests[-1].seen.max_tokens) == (thinking, limit)
    for effort, choice, cap in itertools.product((None, "none", "minimal", "xhigh"), ("auto", "required"), (500, 2000)):
        fields = {"reasoning": {"effort": effort}, "tool_choice": choice, "max_output_tokens": cap}
        sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
        assert gateway.ask(tools=[WEATHER], temperature=0.5, top_p=0.9, **fields).response, sim.refusals


def test_a_profile_overrides_a_trait(lab):
    sim, gateway = lab.site("anthropic", model_keys={"traits": {"cache": "none", "forced_calls": False}})
    answer = gateway.ask(tools=[WEATHER], tool_choice={"type": "function", "name": "weather"})
    assert answer.rules == {"tool_choice.unenforced"}
    assert sim.requests[0].seen.messages[-1].text == "Answer by calling the tool weather."
    assert b"cache_control" not in sim.requests[0].raw


@pytest.mark.clause("A11")
def test_signed_thinking_stays_valid_when_tool_choice_changes(lab):
    sim, gateway = lab.site("anthropic", model=SIGNS_PREFIX)
    history = [user("Hi")]
    for choice, reply in (
        ("required", CALLS),
        ("auto", CALLS),
        ("required", Reply(calls=CALLS.calls)),
        ("auto", CALLS),
    ):
        sim.script(reply)
        answer = gateway.ask(history, tools=[WEATHER, CLOCK], tool_choice=choice)
        history += [*answer.output, *outputs_for(answer.output)]
    assert [request.status for request in sim.requests] == [200] * 4
    assert [message.reasoning for message in sim.requests[-1].seen.messages if message.calls] == [
        CALLS.reasoning
    ] * 2 + [""]


@pytest.mark.clause("A11")
@pytest.mark.pitfall(8, 34)
@pytest.mark.parametrize("model", [HAIKU, SIGNS_PREFIX])
def test_later_turns_hit_the_cache_and_resend_thinking(lab, model):
    sim, gateway = lab.site("anthropic", model=model, redacts=True)
    fields = {"instructions": "Be brief. " * 600, "tools": [WEATHER, CLOCK], "reasoning": {"effort": "low"}}
    history, cached = [user("Weather?")], []
    for reply in (CALLS, CALLS, Reply("Snow.", reasoning="So."), "Bye."):
        sim.script(reply)
        answer = gateway.stream(history, **fields)
        assert (answer.status, answer.rules) == ("completed", set())
        cached.append(answer.response["usage"]["input_tokens_details"]["cached_tokens"])
        # The state must work without the summary.
        history += [{**item, "summary": []} if "summary" in item else item for item in answer.done]
        history += outputs_for(answer.done) or [user("Thanks")]
    assert cached[0] == 0 < cached[1] <= cached[3]
    first, last = sim.requests[1].body["messages"], sim.requests[-1].body["messages"]
    assert last[: len(first)] == first
    assert types_in(last[1]) == ["thinking", "redacted_thinking", "text", "tool_use", "tool_use"]
    assert not sim.refusals


@pytest.mark.clause("R8")
def test_thinking_signed_for_another_prefix_is_dropped_after_one_rejection(lab):
    sim, gateway = lab.site("anthropic", model=SIGNS_PREFIX)
    sim.script(CALLS)
    first = gateway.ask([user("Hi")], tools=[WEATHER, CLOCK])
    history = [user("Hi"), *first.output, *outputs_for(first.output)]
    for _ in range(2):
        answer = gateway.ask(history, tools=[WEATHER, CLOCK], instructions="New.")
        assert "history.refused_state_dropped" in answer.rules
    assert [request.status for request in sim.requests] == [200, 400, 200, 200]


@pytest.mark.pitfall(8)
def test_a_chat_client_returns_thinking_in_its_call_ids(lab):
    sim, gateway = lab.site("anthropic", model=HAIKU, redacts=True)
    tools = [{"type": "function", "function": {"name": name}} for name in ("weather", "clock")]
    fields = {"tools": tools, "thinking": {"type": "enabled", "budget_tokens": 2000}}
    sim.script(CALLS)
    message = chat(gateway, **fields).json()["choices"][0]["message"]
    results = [{"role": "tool", "tool_call_id": each["id"], "content": "ok"} for each in message["tool_calls"]]
    spoken = {key: message[key] for key in ("role", "content", "tool_calls")}
    assert rules_of(chat(gateway, [said("user", "Hi"), spoken, *results], **fields)) == set()
    body = sim.requests[-1].body
    assert types_in(body["messages"][1]) == ["thinking", "redacted_thinking", "text", "tool_use", "tool_use"]
    assert body["thinking"] == {"type": "enabled", "budget_tokens": 2000}


@pytest.mark.clause("A10")
@pytest.mark.parametrize(
    "payload",
    [
        b"\xff",
        b"{}",
        b'{"thought":{"type":"text","text":"x"}}',
        b'{"thought":{"type":"thinking","thinking":"","signature":""}}',
        b'{"steps":[{"type":"server_tool_use","id":"srvtoolu_1","name":"web_search","input":{}}]}',
        b'{"steps":[{"type":"web_search_tool_result","content":{"a":' + b"[" * 5000,
    ],
    ids=range(6),
)
def test_invalid_state_is_dropped(lab, payload):
    sim, gateway = lab.site("anthropic", model=HAIKU)
    thought, message = gateway.ask(reasoning={"effort": "low"}).output
    thought["encrypted_content"] = encode_state(
        ProviderState(decode_state(thought["encrypted_content"]).origin, payload)
    )
    assert gateway.ask([user("Hi"), thought, message, user("On")]).rules == {"history.foreign_state_dropped"}
    assert types_in(sim.requests[-1].body["messages"][1]) == ["text"]


def test_hosted_tool_runs_are_reported_cited_and_resent(lab):
    sim, gateway = lab.site("anthropic")
    tools = [SEARCH, {"type": "code_interpreter", "container": {"type": "auto"}}, {**WEATHER, "name": "web_search"}]
    sim.script(Reply("Ёж 🦔 спит зимой.", search=Search("ёж", [Source(cites="спит")]), code=Code()))
    answer = gateway.stream([user("Hi")], tools=tools)
    [note] = answer.items("message")[0]["content"][0]["annotations"]
    assert answer.text[note["start_index"] : note["end_index"]] == "спит"
    assert answer.items("web_search_call")[0]["action"]["query"] == "ёж"
    assert answer.items("code_interpreter_call")[0]["outputs"] == [{"type": "logs", "logs": "42\n"}]
    assert answer.rules == gateway.ask([user("Hi"), *answer.output, user("On")], tools=tools).rules == set()
    assert types_in(sim.requests[-1].body["messages"][1]) == [
        *("server_tool_use", "web_search_tool_result", "server_tool_use", "bash_code_execution_tool_result", "text")
    ]
    assert gateway.ask([user("Hi"), *answer.output, user("On")] * 2, tools=tools).status == "completed"
    assert not sim.refusals


def test_a_paused_turn_continues_as_one_reply_with_summed_usage(lab):
    sim, gateway = lab.site("anthropic")
    sim.script(
        Reply("Ищу. ", search=Search(sources=[Source(cites=False)]), finish="pause", usage=(10, 5, 2)),
        Reply("Нашёл.", search=Search(), usage=(30, 7, 9)),
    )
    answer = gateway.stream(tools=[SEARCH], tool_choice=SEARCH, max_output_tokens=100)
    usage = answer.response["usage"]
    assert (answer.status, answer.text) == ("completed", "Ищу. Нашёл.")
    assert (usage["input_tokens"], usage["output_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (
        40,
        12,
        11,
    )
    assert [(each.seen.forced, each.seen.max_tokens) for each in sim.requests] == [("search", 100), (None, 95)]


@pytest.mark.parametrize(("spent", "requests"), [(1, MAX_CONTINUATIONS + 1), (50, 2)])
def test_resuming_stops_at_the_continuation_limit_or_the_output_limit(lab, spent, requests):
    sim, gateway = lab.site("anthropic")
    sim.brain = lambda _: Reply(search=Search(), finish="pause", usage=(1, spent))
    assert gateway.ask(tools=[SEARCH], max_output_tokens=100).status == "incomplete"
    assert len(sim.requests) == requests


def test_strict_is_passed_on_for_as_many_tools_as_fit(lab):
    sim, gateway = lab.site("anthropic")
    tools = [{**WEATHER, "name": f"f{n}", "parameters": ANSWER_SCHEMA, "strict": True} for n in range(22)]
    assert gateway.ask(tools=tools[:20]).rules == set()
    assert gateway.ask(tools=tools).rules == {"tool.strict_unenforced"}
    assert [tool.get("strict") for tool in sim.requests[-1].body["tools"]] == [True] * 20 + [None] * 2


@pytest.mark.parametrize(
    "open_ended",
    [
        {"type": "object"},
        {"type": "object", "properties": {"any": {}}},
        {"type": "object", "additionalProperties": {"type": "string"}},
        {"$ref": "#/$defs/a", "$defs": {"a": {"type": "array", "items": {"$ref": "#/$defs/a"}}}},
    ],
)
def test_an_unenforceable_format_is_prompted_and_its_code_fence_is_removed(lab, open_ended):
    sim, gateway = lab.site("anthropic")
    sim.script(Reply(["``", '`json\n{"any"', ": 1}\n`", "``"]))
    answer = gateway.stream(text=as_json(open_ended))
    assert (answer.text, answer.rules) == ('{"any": 1}', {"anthropic.format_as_text"})
    assert json.dumps(open_ended, separators=(",", ":")) in sim.requests[0].seen.system


KEYWORDS = ("type", "properties", "required", "anyOf", "oneOf", "$ref", "$defs", "items", "format", "a b", "minItems")
SCHEMAS = st.recursive(
    st.sampled_from(["object", "#/$defs/type", "#", 1, None, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=5),
    max_leaves=15,
)


@pytest.mark.pitfall(17)
@given(st.dictionaries(st.sampled_from(KEYWORDS), SCHEMAS))
def test_any_schema_gets_a_root_that_anthropic_accepts(given_schema):
    text = json.dumps(given_schema).encode()
    for lowered in (schema.for_tool(text), schema.for_tool_in_standard_keywords(text)):
        root = json.loads(bytes(lowered.schema))
        assert root["type"] == "object"
        assert not root.keys() & {"anyOf", "oneOf"}
        assert "a b" not in root["properties"]
    held = schema.reduce_to_enforceable(text)
    assert held is None or "a b" not in json.loads(bytes(held.schema))


def test_stop_sequences_are_sent_and_the_gateway_applies_a_blank_one(lab):
    sim, gateway = lab.site("anthropic")
    sim.script("one\ntwo")
    assert chat(gateway, stop=["END", "\n"]).json()["choices"][0]["message"]["content"] == "one"
    assert sim.requests[0].body["stop_sequences"] == ["END"]


def test_tokens_are_counted_and_models_listed_by_the_provider(lab):
    sim, gateway = lab.site("anthropic")
    body = gateway.body("Count me, please.", tools=[WEATHER], instructions="Be brief.")
    counted = gateway.http.post("/responses/input_tokens", json=body).json()["input_tokens"]
    assert counted == gateway.ask(**body).response["usage"]["input_tokens"]
    assert gateway.http.post("/responses/input_tokens", json={**body, "tools": [SEARCH]}).status_code == 400
    assert list(gateway.run(gateway.pipeline.routes.all[0].handler.list_models({}))) == list(sim.models)
    assert not sim.refusals


@pytest.mark.clause("A2", "A8")
def test_the_upstream_body(lab, snapshot):
    sim, gateway = lab.site("anthropic", model="claude-sonnet-5-6", model_keys={"traits": {"cache": "1h"}})
    files = [
        {"type": "input_file", "filename": "a.pdf", "file_data": data_url(b"%PDF-1.4", "application/pdf")},
        {"type": "input_file", "filename": "a.md", "file_data": data_url("# Ёж".encode(), "text/markdown")},
        {"type": "input_image", "image_url": "https://example.com/a.png"},
    ]
    history = [
        user("Look.", *files),
        *(call("functions.f:0"), said("assistant", "Wait."), call("b")),
        *(output("functions.f:0", [image(mime="image/jpeg")]), output("b", " ")),
    ]
    odd = {"properties": {"filter[a]": {"type": "string"}, "n": {"type": "integer", "x-unit": "kg"}}}
    search = {**SEARCH, "filters": {"allowed_domains": ["a.example"]}, "user_location": {"city": "Omsk"}}
    bounded = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 7}}, "required": ["n"]}
    answer = gateway.ask(
        history,
        instructions="Be brief.",
        tools=[{**WEATHER, "parameters": odd}, {**search, "search_context_size": "high"}],
        text=as_json(bounded),
        parallel_tool_calls=False,
        max_tool_calls=3,
        service_tier="default",
        safety_identifier="someone@example.com",
        reasoning={"effort": "xhigh"},
    )
    assert answer.rules == {"anthropic.schema_reduced", "tool.option_ignored"}
    assert sim.requests[0].seen.results[0].media[0].mime == "image/png"
    assert translation(answer, sim.requests[0].body) == snapshot
