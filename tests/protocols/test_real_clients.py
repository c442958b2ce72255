"""Requests that real clients send, although OpenAI's API reference does not have them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.protocols.chat.decode import decode as decode_chat
from gateway.protocols.mixed_shapes import flatten_fields_as_in_responses, nest_fields_as_in_chat
from tests.harness.chat import chat, chat_tool
from tests.harness.offline import decoded, plan_for, selection_for, upstream_body
from tests.harness.plans import refusal
from tests.harness.samples import ANSWER_SCHEMA, APPLY_PATCH, WEATHER, call, output, said, user
from tests.simulators import Call, Reply

pytestmark = pytest.mark.clause("A7")


def chat_turn(**fields):
    return decode_chat(json.dumps({"messages": [said("user", "Hi")], **fields}).encode(), frozenset()).turn


# Fields of other gateways' replies.


@pytest.mark.parametrize(
    "fields",
    [
        {"provider_specific_fields": {"refusal": None}, "thinking_blocks": [{"type": "thinking", "signature": "x9y"}]},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "x9y"}], "prefix": False},
        {"images": [{"type": "image_url", "image_url": {"url": "x9y"}}]},
        {"extra_content": {"google": {"thought_signature": "x9y"}}},
    ],
)
def test_a_field_from_another_gateways_reply_is_dropped_under_a_rule(lab, fields):
    sim, gateway = lab.site("openai-chat", profile={"on_loss": "reject"})
    answer = chat(gateway, [said("user", "A"), {**said("assistant", "B"), **fields}, said("user", "C")])
    assert answer.rules == {"history.foreign_field_dropped"}
    assert b"x9y" not in sim.requests[0].raw


def test_such_a_field_is_known_on_calls_too_but_not_outside_the_history():
    marked = {"provider_specific_fields": {"thought_signature": "x"}}
    assert decoded({"input": [user("A"), call("c", **marked), output("c")]}).turn.unsupported_fields
    assert refusal(decoded, marked).param == "provider_specific_fields"
    assert refusal(chat_turn, messages=[{**said("user", "A"), "images": ["a"]}]).param == "messages[0].images"


def test_an_answer_prefix_is_refused(lab):
    _, gateway = lab.site("openai-chat")
    assert (
        chat(gateway, [said("user", "A"), {**said("assistant", "B"), "prefix": True}]).error["param"].endswith("prefix")
    )


# One API's shapes in the other API.

NESTED_PATCH = {
    "type": "custom",
    "custom": {
        "name": "apply_patch",
        "description": APPLY_PATCH["description"],
        "format": {"type": "grammar", "grammar": {"syntax": "lark", "definition": APPLY_PATCH["format"]["definition"]}},
    },
}
SCHEMA = {"name": "x", "schema": ANSWER_SCHEMA, "strict": True}


def test_chat_takes_flat_shapes():
    assert chat_turn(
        tools=[chat_tool(WEATHER), APPLY_PATCH],
        tool_choice={"type": "function", "name": "weather"},
        response_format={"type": "json_schema", **SCHEMA},
    ) == chat_turn(
        tools=[WEATHER, NESTED_PATCH],
        tool_choice={"type": "function", "function": {"name": "weather"}},
        response_format={"type": "json_schema", "json_schema": SCHEMA},
    )
    assert chat_turn(tools=[{"type": "custom", "name": "ApplyPatch"}]).tools[0].name == "ApplyPatch"


def test_responses_takes_nested_shapes():
    flat = {"tools": [WEATHER, APPLY_PATCH], "text": {"format": {"type": "json_schema", **SCHEMA}}}
    nested = {
        "tools": [chat_tool(WEATHER), NESTED_PATCH],
        "text": {"format": {"type": "json_schema", "json_schema": SCHEMA}},
    }
    assert decoded(nested).turn == decoded(flat).turn
    assert refusal(decoded, {"tools": [{**chat_tool(WEATHER), "name": "other"}]}).param == "tools[0].function"


KEYS = st.sampled_from(["type", "tools", "text", "format", "function", "custom", "grammar", "name", "tool_choice"])


@given(st.recursive(st.none() | KEYS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner)))
def test_converting_shapes_twice_changes_nothing_more(body):
    for convert in (nest_fields_as_in_chat, flatten_fields_as_in_responses):
        convert(body)
        once = json.dumps(body)
        convert(body)
        assert json.dumps(body) == once


def test_a_responses_body_gets_a_chat_answer_and_its_calls_come_back(lab, route):
    sim, gateway = lab.site(route, **({"model": "gpt-5-mini"} if route.startswith("openai") else {}))
    sim.script(Reply(reasoning="Hm", calls=[Call("weather", {"city": "Omsk"})]), "Snow")
    body = {"model": "gw-model", "input": [user("Hi")], "tools": [WEATHER], "reasoning": {"effort": "low"}}
    [made] = gateway.http.post("/chat/completions", json=body).json()["choices"][0]["message"]["tool_calls"]
    body["input"] += [call(made["id"]), output(made["id"])]
    reply = gateway.http.post(
        "/chat/completions", json={**body, "stream": True, "stream_options": {"include_usage": True}}
    )
    assert '"content":"Snow"' in reply.text and '"total_tokens"' in reply.text and reply.text.endswith("[DONE]\n\n")
    assert "history." not in reply.headers.get("x-gateway-adjusted", "")
    assert not sim.refusals


@pytest.mark.parametrize("fields", [{"previous_response_id": "resp_1"}, {"background": True}, {"truncation": "auto"}])
def test_a_responses_body_cannot_use_the_store_there(fields):
    assert refusal(chat_turn, messages=None, input="Hi", **fields).param in fields


# A server's own options.

OPTIONS = {"top_k": 20, "min_p": 0.05, "repetition_penalty": 1.1, "chat_template_kwargs": {"enable_thinking": False}}


@pytest.mark.parametrize(
    ("dialect", "sent", "rules"),
    [
        ("vllm", OPTIONS, set()),
        ("llamacpp", {"top_k": 20, "repeat_penalty": 1.1, "chat_template_kwargs": {"enable_thinking": False}}, set()),
        ("openrouter", {"top_k": 20, "min_p": 0.05, "repetition_penalty": 1.1}, {"chat_template_kwargs.ignored"}),
        ("openai", {}, {"top_k.ignored", "min_p.ignored", "penalty.ignored", "chat_template_kwargs.ignored"}),
    ],
)
def test_an_option_reaches_the_servers_that_have_it(lab, dialect, sent, rules):
    sim, gateway = lab.site("openai-chat", profile={"dialect": dialect})
    for answer in (gateway.ask(**OPTIONS), chat(gateway, **OPTIONS)):
        assert (answer.http.status_code, answer.rules) == (200, rules)
    assert all(request.body.items() >= sent.items() for request in sim.requests)


@pytest.mark.parametrize("fixed", [None, True])
def test_gigachat_gets_its_own_options_unless_the_profile_fixes_them(lab, mode, fixed):
    sim, gateway = lab.site(f"gigachat-{mode}", profile={"profanity_check": fixed})
    answer = gateway.ask(repetition_penalty=1.1, profanity_check=False)
    body = sim.requests[0].body
    assert body.get("model_options", body)["repetition_penalty"] == 1.1
    assert (body["profanity_check"] if mode == "v1" else not body["disable_filter"]) is bool(fixed)
    assert answer.rules == ({"field.fixed_by_profile"} if fixed else set())
    assert sim.requests[0].headers["accept"] == "text/event-stream"


def test_neutral_values_need_no_rule():
    assert not plan_for(selection_for("anthropic", "claude-sonnet-4-6"), top_k=-1, min_p=0, repetition_penalty=1).rules


@pytest.mark.parametrize("name", ["chat_template", "tools"])
def test_template_arguments_cannot_replace_the_template_or_the_tools(name):
    assert refusal(chat_turn, chat_template_kwargs={name: "x"}).param == f"chat_template_kwargs.{name}"


@pytest.mark.parametrize(
    ("reasoning", "effort", "budget"),
    [
        ({"effort": "High"}, "high", None),
        ({"max_tokens": 2000}, None, 2000),
        ({"enabled": True}, "medium", None),
        ({"enabled": False}, "none", None),
        ({"exclude": True}, None, None),
    ],
)
def test_openrouters_reasoning_object(reasoning, effort, budget):
    options = chat_turn(reasoning=reasoning).options
    assert (options.effort, options.thinking_budget) == (effort, budget)


# What servers need.


@pytest.mark.parametrize(
    "selection",
    [
        selection_for("openai_compatible", "google/gemini-3-flash-preview", dialect="openrouter"),
        selection_for("openai_compatible", "gpt-5-mini", dialect="openai"),
        selection_for("openai_responses", "gpt-5-mini"),
    ],
)
def test_an_array_parameter_gets_items(selection):
    properties = {"a": {"type": "array"}, "b": {"anyOf": [{"type": ["array", "null"]}]}, "type": {"const": "array"}}
    tool = {**WEATHER, "parameters": {"type": "object", "properties": properties}}
    [sent] = upstream_body(plan_for(selection, tools=[tool]))["tools"]
    assert sent.get("function", sent)["parameters"]["properties"] == {
        "a": {"type": "array", "items": {}},
        "b": {"anyOf": [{"type": ["array", "null"], "items": {}}]},
        "type": {"const": "array"},
    }


def test_each_vendor_gets_the_cache_key_in_its_own_place():
    def request(model, dialect=None):
        selection = selection_for("openai_compatible", model, dialect=dialect)
        return plan_for(selection, prompt_cache_key="k\r\n" * 40).upstream_request

    assert request("a/b", "openrouter").body["session_id"].isalnum()
    assert len(request("gpt-4o", "openai").body["prompt_cache_key"]) == 64
    assert request("grok-4").headers["x-grok-conv-id"].isalnum()


@pytest.mark.parametrize(
    ("kind", "dialect", "model", "effort"),
    [
        ("openai_responses", None, "gpt-daybreak-red-latest", "high"),
        ("openai_compatible", "openai", "gpt-rosalind-research", "high"),
        ("openai_compatible", "groq", "qwen/qwen3.8-27b", "none"),
        ("gemini", None, "gemini-4-neon", "xhigh"),
    ],
)
def test_newer_models_get_their_effort(kind, dialect, model, effort):
    plan = plan_for(selection_for(kind, model, dialect=dialect), reasoning={"effort": effort})
    assert (f'"{effort}"' in json.dumps(upstream_body(plan)).lower(), plan.rules) == (True, ())


def test_limits_of_newer_models():
    assert not plan_for(selection_for("gemini", "gemini-4-argon"), max_output_tokens=200_000).rules
    assert selection_for("gemini", "gemma-4-31b-it").context_window == 262_144
    terra = plan_for(selection_for("openai_compatible", "gpt-6.1-terra", dialect="openai"), tools=[WEATHER])
    assert upstream_body(terra)["reasoning_effort"] == "none"
    assert "frequency_penalty" not in upstream_body(
        plan_for(selection_for("openai_compatible", "grok-4"), frequency_penalty=1)
    )


@pytest.mark.parametrize(
    ("model", "is_sent"),
    [
        ("gemini-2.5-pro", True),
        ("gemini-3.5-flash", True),
        ("gemini-3.5-flash-lite", False),
        ("gemini-3.8-flash", False),
    ],
)
def test_sampling_goes_only_to_the_gemini_models_that_apply_it(model, is_sent):
    plan = plan_for(selection_for("gemini", model), temperature=0.2)
    assert ("temperature" in upstream_body(plan)["generationConfig"], not plan.rules) == (is_sent, is_sent)


def test_the_default_search_context_size_is_no_loss():
    selection = selection_for("gigachat", "GigaChat-3-Ultra", api_mode="v2")
    assert not plan_for(selection, tools=[{"type": "web_search", "search_context_size": "medium"}]).rules
