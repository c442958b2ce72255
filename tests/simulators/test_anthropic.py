"""Anthropic's SDK works against the simulator, and each rule refuses what breaks it."""

import anthropic
import pytest

from tests.simulators import Call, Code, Reply, Search, Source
from tests.simulators.anthropic import Anthropic
from tests.simulators.probe import NO_ROOTS, assert_refused, connect

USER, SYSTEM = {"role": "user", "content": "Hi"}, {"role": "system", "content": "Be brief"}
SAID = {"role": "assistant", "content": "Well"}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
BUDGET = {"type": "enabled", "budget_tokens": 1024}
MARK = {"cache_control": {"type": "ephemeral"}}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}


def text(value, **fields):
    return {"type": "text", "text": value, **fields}


def user(*blocks):
    return {"role": "user", "content": blocks}


def assistant(*blocks):
    return {"role": "assistant", "content": blocks}


def tool(name="f", strict=None, **schema):
    return {"name": name, "input_schema": {"type": "object", **schema}, **({"strict": True} if strict else {})}


def ask(*messages, model="sonnet-4-6", **fields):
    return {"model": f"claude-{model}", "max_tokens": 2000, "messages": list(messages or [USER]), **fields}


def post(sim, body, headers=()):
    with connect(sim, {"x-api-key": sim.key, "anthropic-version": "2023-06-01", **dict(headers)}) as http:
        return http.post("/v1/messages", json=body)


@pytest.fixture
def sim():
    with Anthropic(window=5000) as sim:
        yield sim


@pytest.fixture
def client(sim):
    http = anthropic.DefaultHttpxClient(verify=NO_ROOTS, trust_env=False)
    with anthropic.Anthropic(base_url=sim.origin, api_key=sim.key, max_retries=0, http_client=http) as client:
        yield client


def streamed(client, body):
    with client.messages.stream(**body) as stream:
        return stream.get_final_message()


def test_the_sdk_gets_text_and_usage_that_leaves_out_the_cache(sim, client):
    sim.script(Reply("Привет", usage=(10, 3, 4)))
    message = client.messages.create(**ask())
    assert (message.content[0].text, message.usage.input_tokens, message.usage.cache_read_input_tokens) == (
        "Привет",
        6,
        4,
    )
    assert client.messages.count_tokens(model=sim.model, messages=[USER]).input_tokens == 1
    assert not client.models.list().data[0].capabilities.effort.xhigh.supported


def test_the_sdk_makes_a_streamed_round_trip_with_thinking(sim, client):
    sim.redacts = True
    sim.script(Reply("Wait", reasoning=["H", "m"], calls=[Call("f", {"city": "Omsk"})]))
    first = streamed(client, ask(tools=[tool()], thinking=BUDGET))
    assert [block.type for block in first.content] == ["thinking", "redacted_thinking", "text", "tool_use"]
    result = user({**RESULT, "tool_use_id": first.content[-1].id})
    client.messages.create(**ask(USER, assistant(*first.content), result, tools=[tool()], thinking=BUDGET))
    assert (sim.requests[1].seen.messages[1].reasoning, sim.requests[1].seen.calls) == (
        "Hm",
        [Call("f", {"city": "Omsk"})],
    )


def test_the_sdk_resumes_a_paused_turn_of_hosted_steps(sim, client):
    sim.script(Reply("It snows today.", search=Search(sources=[Source(cites="snows")]), code=Code(), finish="pause"))
    tools = [SEARCH, {"type": "code_execution_20260120", "name": "code_execution"}]
    paused = streamed(client, ask(tools=tools))
    assert [(b.text, len(b.citations or ())) for b in paused.content[4:]] == [("It ", 0), ("snows", 1), (" today.", 0)]
    assert client.messages.create(**ask(USER, assistant(*paused.content), tools=tools)).stop_reason == "end_turn"


HOSTED_USE = {**USE, "type": "server_tool_use", "id": "srvtoolu_1"}
HOSTED_RESULT = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [{"encrypted_content": "x"}]}
THOUGHT = {"type": "thinking", "thinking": "", "signature": "made up"}
BROKEN = [
    (ask(max_tokens=None), "max_tokens: Field required"),
    (ask(max_tokens=64001, model="haiku-4-5"), "64001 > 64000"),
    (ask() | {"messages": []}, "at least one message"),
    (ask(store=True), "store: Extra inputs are not permitted"),
    (ask({**USER, "role": "developer"}), "messages.0.role"),
    (ask(USER, SYSTEM), "role 'system' is not supported on this model"),
    (ask(USER, SYSTEM, USER, model="opus-4-8"), "must follow a user message"),
    (ask(USER, SAID), "does not support assistant message prefill"),
    (ask(USER, assistant(USE), USER), "without `tool_result` blocks immediately after: a"),
    (ask(USER, assistant(USE), user(text("x"), RESULT)), "without `tool_result` blocks immediately after: a"),
    (ask(USER, assistant(USE), user(RESULT, RESULT)), "single result"),
    (ask(user(RESULT)), "unexpected `tool_use_id`"),
    (ask(USER, *[assistant(USE), user(RESULT)] * 2), "ids must be unique"),
    (ask(USER, assistant({**USE, "input": "{}"}), user(RESULT)), "input: Input should be a valid object"),
    (ask(USER, assistant({**USE, "id": "f:0"}), user(RESULT)), "id: String should match pattern"),
    (ask(tools=[tool("a.b")]), "name: String should match pattern"),
    (ask(tools=[tool(properties={"a b": {}})]), "Property keys should match pattern"),
    (ask(tools=[tool(), tool()]), "names must be unique"),
    (ask(user(text(""))), "must be non-empty"),
    (ask(system=" "), "non-whitespace"),
    (ask(user()), "non-empty content"),
    (ask(USER, assistant(USE), user({**RESULT, "content": "", "is_error": True})), "cannot be empty if `is_error`"),
    (ask(tools=[tool(type=None)]), "tools.0.custom.input_schema.type: Field required"),
    (ask(tools=[tool(anyOf=[])]), "at the top level"),
    (ask(tools=[tool(f"f{n}", strict=True) for n in range(21)]), "Too many strict tools"),
    (ask(tools=[tool(strict=True, properties={f"p{n}": {} for n in range(25)})]), "too many optional"),
    (ask(tools=[tool(strict=True, properties={f"p{n}": {"anyOf": []} for n in range(17)})]), "union types"),
    (ask(tools=[tool(strict=True, properties={"p": {"$ref": "#"}})]), "Recursive"),
    (ask(model="haiku-4-5", thinking={"type": "adaptive"}), '"thinking.type.adaptive" is not supported'),
    (ask(model="opus-4-7", thinking=BUDGET), '"thinking.type.enabled" is not supported'),
    (ask(model="sonnet-5-5", thinking={"type": "disabled"}), '"thinking.type.disabled" is not supported'),
    (ask(model="opus-5", thinking={"type": "disabled"}, output_config={"effort": "max"}), "effort 'max'"),
    (ask(thinking={**BUDGET, "budget_tokens": 100}), "greater than or equal to 1024"),
    (ask(thinking=BUDGET, max_tokens=1024), "must be greater than `thinking.budget_tokens`"),
    (ask(output_config={"effort": "xhigh"}), "Supported levels: high, low, max, medium."),
    (ask(thinking=BUDGET, temperature=0.5), "may only be set to 1"),
    (ask(temperature=0.5, top_p=0.5), "cannot both be specified"),
    (ask(temperature=1.5), "temperature: range: 0..1"),
    (ask(model="sonnet-5", top_p=0.5), "`top_p` is deprecated"),
    (ask(thinking=BUDGET, tools=[tool()], tool_choice={"type": "any"}), "forces tool use"),
    (ask(model="fable-5", tools=[tool()], tool_choice={"type": "any"}), "not supported for this model"),
    (ask(USER, assistant(THOUGHT, text("x")), USER), "Invalid `signature` in `thinking` block"),
    (ask(USER, assistant(USE), user(RESULT), thinking=BUDGET), "Expected `thinking` or `redacted_thinking`"),
    (ask(user(*[text("x", **MARK)] * 4), **MARK), "A maximum of 4 blocks"),
    (ask(USER, assistant({**THOUGHT, **MARK}), USER), "cache_control: Extra inputs"),
    (ask(USER, assistant(HOSTED_USE), USER), "must come together"),
    (ask(USER, assistant(HOSTED_USE, HOSTED_RESULT), USER), "Invalid `encrypted_content`"),
    (ask(user(text("word " * 5000))), "prompt is too long: 6250 tokens > 5000 maximum"),
]


@pytest.mark.parametrize(("body", "message"), BROKEN, ids=[row[1] for row in BROKEN])
def test_a_broken_rule_is_refused(sim, body, message):
    assert_refused(sim, post(sim, body), 400, message)


def test_the_key_and_the_version_are_required(sim):
    assert_refused(sim, post(sim, ask(), {"x-api-key": "x"}), 401, "invalid x-api-key")
    assert_refused(sim, post(sim, ask(), {"anthropic-version": ""}), 400, "anthropic-version")


def test_thinking_comes_back_unaltered_in_its_place_and_after_the_same_prefix(sim):
    sim.script(Reply(reasoning="Hm", calls=[Call("f", id="a")]))
    thought, use = post(sim, ask(model="opus-5-5")).json()["content"]

    def replay(*blocks, headers=(), **fields):
        return post(
            sim, ask(user(text("Hi", **MARK)), assistant(*blocks), user(RESULT), model="opus-5-5", **fields), headers
        )

    assert (thought["thinking"], replay(thought, use).status_code, replay(use).status_code) == ("", 200, 200)
    assert_refused(sim, replay({**thought, "thinking": "Hm"}, use), 400, "cannot be modified")
    assert_refused(sim, replay(use, thought), 400, "cannot be modified")
    assert_refused(sim, replay(thought, use, system="New"), 400, "bound to a different conversation")
    lenient = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    beta = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
    answer = replay(thought, use, system="New", thinking=lenient, headers=beta).json()
    assert [drop["path"] for drop in answer["input_transformations"]] == ["messages.1.content.0"]


def test_the_cache_is_read_only_for_an_identical_marked_prefix(sim):
    long = "word " * 1000
    bodies = [ask(system=long, **MARK), ask(USER, SAID, USER, system=long, **MARK), ask(system=long + "!", **MARK)]
    usages = [post(sim, body).json()["usage"] for body in [*bodies, ask(system=long)]]
    assert [usage["cache_read_input_tokens"] for usage in usages] == [0, usages[0]["cache_creation_input_tokens"], 0, 0]
    assert usages[0]["cache_creation_input_tokens"] == 1251
