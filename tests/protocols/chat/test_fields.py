"""Each field of a Chat request is supported, ignored under a rule, or refused by name."""

import base64
import json
import typing
from typing import get_args, get_origin

import pytest
from msgspec import inspect
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from typing_extensions import get_type_hints, is_typeddict

from gateway.protocols.chat import wire
from gateway.protocols.chat.decode import decode
from tests.harness.chat import chat, chat_tool, results_for
from tests.harness.samples import CLOCK, WEATHER, data_url, png, said
from tests.simulators import Call, Reply

TOOLS = [chat_tool(WEATHER), chat_tool(CLOCK)]
HI = [said("user", "Hi")]
PDF = b"%PDF-1.4\n%%EOF\n"
CACHE_CONTROL = {"type": "ephemeral"}


def decoded(**fields):
    return decode(json.dumps({"messages": HI, **fields}).encode(), frozenset())


def sdk_paths(kind, path=""):
    """Every field, with the `role` or `type` of each object in its path."""
    if not is_typeddict(kind):
        return {found for inner in get_args(kind) for found in sdk_paths(inner, path)}
    hints = get_type_hints(kind)
    for key in ("role", "type"):
        if get_origin(hints.get(key)) is typing.Literal:
            path += f"<{get_args(hints.pop(key))[0]}>"
    return {path} | {
        found for key, hint in hints.items() for found in {f"{path}.{key}", *sdk_paths(hint, f"{path}.{key}")}
    }


def our_paths(info, path=""):
    match info:
        case inspect.UnionType():
            return {found for inner in info.types for found in our_paths(inner, path)}
        case inspect.ListType():
            return our_paths(info.item_type, path)
        case inspect.StructType():
            path += f"<{info.tag}>" if info.tag else ""
            return {path}.union(
                *(
                    our_paths(field.type, f"{path}.{field.encode_name}") | {f"{path}.{field.encode_name}"}
                    for field in info.fields
                )
            )
    return set()


@pytest.mark.clause("A7")
def test_every_field_of_the_sdks_types_is_known():
    theirs = sdk_paths(CompletionCreateParamsStreaming)
    assert ".messages<user>.content<image_url>.image_url.detail" in theirs
    refused_prefixes = (".audio.", ".moderation.", ".messages<assistant>.audio.")
    unknown = theirs - our_paths(inspect.type_info(wire.Request))
    assert [path for path in unknown if not path.startswith(refused_prefixes)] == []


SAMPLES = {
    "model": "other",
    "messages": [said("user", "Bye")],
    "stream": True,
    "stream_options": {"include_usage": True},
    "tools": TOOLS,
    "tool_choice": "none",
    "parallel_tool_calls": False,
    "functions": [{"name": "clock"}],
    "function_call": "none",
    "web_search_options": {},
    "temperature": 0,
    "top_p": 0.5,
    "top_k": 5,
    "min_p": 0.1,
    "repetition_penalty": 1.1,
    "repeat_penalty": 1.1,
    "profanity_check": True,
    "chat_template_kwargs": {"enable_thinking": False},
    "reasoning": {"effort": "low"},
    "usage": {"include": True},
    "presence_penalty": 1,
    "frequency_penalty": 1,
    "logit_bias": {"1": 1},
    "seed": 0,
    "stop": "x",
    "max_tokens": 100,
    "max_completion_tokens": 100,
    "n": 2,
    "logprobs": True,
    "top_logprobs": 1,
    "reasoning_effort": "low",
    "thinking": {"type": "enabled", "budget_tokens": 2048},
    "verbosity": "low",
    "response_format": {"type": "json_object"},
    "prediction": {"type": "content", "content": "x"},
    "modalities": ["audio"],
    "audio": {"format": "wav", "voice": "ash"},
    "moderation": {"policy": {}},
    "store": True,
    "metadata": {"a": "b"},
    "user": "u",
    "safety_identifier": "u",
    "service_tier": "flex",
    "cache_control": CACHE_CONTROL,
    "prompt_cache_key": "k",
    "prompt_cache_retention": "24h",
    "prompt_cache_options": {"mode": "explicit"},
}


@pytest.mark.clause("A1", "A2", "A7")
@pytest.mark.parametrize("name", wire.Request.__struct_fields__)
def test_a_field_reaches_admission_and_its_null_does_not(name):
    assert decoded(**{name: SAMPLES[name]}) != decoded()
    if name != "messages":
        assert decoded(**{name: None}) == decoded()


@pytest.mark.clause("A2", "A8")
@pytest.mark.pitfall(5)
def test_on_every_route_a_field_changes_the_request_or_is_reported(lab, route):
    sim, gateway = lab.site(route)
    sim.brain = lambda seen: Reply("{}")  # The answer must be JSON when `response_format` asks for it.
    handled_by_gateway = {"model", "stream", "stream_options", "usage", "stop"}
    refused = {"n", "logprobs", "top_logprobs", "modalities", "audio", "moderation"}
    already_default = {"parallel_tool_calls"} if route == "gigachat-v1" else set()  # It never makes two calls.
    for name in sorted(SAMPLES.keys() - handled_by_gateway - refused - already_default):
        other_fields = {"tools": TOOLS} if name in ("tool_choice", "function_call", "parallel_tool_calls") else {}
        without, answer = chat(gateway, **other_fields), chat(gateway, **other_fields, **{name: SAMPLES[name]})
        assert answer.http.status_code == 200, (name, answer.error)
        before, after = ((request.body, request.headers.get("x-session-id")) for request in sim.requests[-2:])
        assert answer.rules - without.rules or after != before, name


def test_default_values_need_no_rule():
    defaults = {"n": 1, "modalities": ["text"], "logprobs": False, "store": False, "stop": [""], "logit_bias": {}}
    assert decoded(**defaults, presence_penalty=0, tools=[], response_format={"type": "text"}) == decoded()


@pytest.mark.clause("A3", "A4", "A5", "E1")
@pytest.mark.parametrize(
    ("fields", "code", "param"),
    [
        ({"n": 2}, "unsupported_semantic", "n"),
        ({"modalities": ["text", "audio"]}, "unsupported_semantic", "modalities"),
        ({"audio": SAMPLES["audio"]}, "unsupported_semantic", "audio"),
        ({"moderation": SAMPLES["moderation"]}, "unsupported_semantic", "moderation"),
        ({"base_url": "http://127.0.0.1:9"}, "unsupported_semantic", "base_url"),
        ({"messages": [{**HI[0], "novelty": 1}]}, "unsupported_semantic", "messages[0].novelty"),
        ({"messages": [said("user", [{"type": "video"}])]}, "unsupported_semantic", "messages[0].content[0].type"),
        ({"messages": [{"role": "assistant", "audio": {"id": "a"}}]}, "unsupported_semantic", "messages[0].audio"),
        ({"messages": []}, "invalid_request", "messages"),
        ({"messages": [{"content": "Hi"}]}, "invalid_request", "messages[0].role"),
        ({"messages": [said("robot", "Hi")]}, "invalid_request", "messages[0].role"),
        ({"messages": [said("tool", "x")]}, "invalid_request", "messages[0].tool_call_id"),
        (
            {"messages": [said("user", [{"type": "file", "file": {}}])]},
            "invalid_request",
            "messages[0].content[0].file",
        ),
        (
            {"messages": [said("user", [{"type": "image_url", "image_url": {"url": "data:image/png;base64,?"}}])]},
            "invalid_request",
            "messages[0].content[0].image_url.url",
        ),
        ({"tools": [{**chat_tool(WEATHER), "name": "other"}]}, "unsupported_semantic", "tools[0].name"),
        ({"tools": TOOLS, "functions": [{"name": "a"}]}, "invalid_request", "functions"),
        ({"tools": TOOLS, "tool_choice": chat_tool({"name": "gone"})}, "invalid_request", "tool_choice"),
        ({"functions": [{"name": "a"}], "function_call": {"name": "gone"}}, "invalid_request", "function_call"),
        ({"tool_choice": "auto", "function_call": "none"}, "invalid_request", "function_call"),
        ({"thinking": {"type": "disabled"}, "reasoning_effort": "high"}, "invalid_request", "thinking.type"),
        ({"stop": ["x"] * 17}, "invalid_request", "stop"),
        ({"max_tokens": 0}, "invalid_request", "max_tokens"),
    ],
)
def test_a_refusal_names_the_field_and_reaches_no_provider(lab, fields, code, param):
    sim, gateway = lab.site("gigachat-v1")
    answer = chat(gateway, **fields)
    assert (answer.http.status_code, answer.error["code"], answer.error["param"]) == (400, code, param)
    assert sim.traffic == []


@pytest.mark.clause("R6")
@pytest.mark.parametrize(("prefix", "api"), [("", "v1"), ("/v1", "v1"), ("/v2", "v2")])
def test_the_endpoint_works_with_each_path_prefix_and_with_none(lab, prefix, api):
    sim, gateway = lab.built_in(prefix=prefix)
    assert chat(gateway).text == "Hello"
    assert f"/{api}/" in sim.requests[0].path


def test_the_smaller_of_the_two_output_limits_applies():
    assert decoded(max_tokens=5, max_completion_tokens=9).turn.options.max_output_tokens == 5


def test_cache_control_is_reported_at_every_position():
    call = {"id": "a", "function": {"name": "clock"}, "cache_control": CACHE_CONTROL}
    part = {"type": "text", "text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit"}}
    messages = [{**said("user", [part]), "cache_control": CACHE_CONTROL}, {"role": "assistant", "tool_calls": [call]}]
    unsupported_fields = decoded(
        messages=messages, tools=[{**TOOLS[0], "cache_control": CACHE_CONTROL}]
    ).turn.unsupported_fields
    assert [field.rule_or_reason.id for field in unsupported_fields] == ["cache_hint.ignored"] * 4


def test_allowed_tools_narrow_what_the_model_is_offered(lab):
    sim, gateway = lab.site("gigachat-v1")
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [chat_tool({"name": "clock"})]}}
    assert chat(gateway, tools=TOOLS, tool_choice=allowed).text == "Hello"
    assert sim.requests[0].seen.names == ["clock"]


def test_attachments_arrive_as_files(lab):
    sim, gateway = lab.site("gemini")
    wav = b"RIFF\x24\0\0\0WAVEfmt "
    parts = [
        {"type": "image_url", "image_url": {"url": data_url(png(), "image/png")}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": base64.b64encode(PDF).decode()}},
        {"type": "input_audio", "input_audio": {"format": "wav", "data": base64.b64encode(wav).decode()}},
    ]
    assert chat(gateway, [said("user", parts)]).text == "Hello"
    sent = [(media.mime, media.data) for media in sim.requests[0].seen.media]
    assert sent == [("image/png", png()), ("application/pdf", PDF), ("audio/wav", wav)]


@pytest.mark.pitfall(14)
def test_a_custom_tool_call_has_raw_text_and_is_accepted_as_input(lab):
    sim, gateway = lab.site("gigachat-v1")
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "SELECT .+"}}
    tools = [{"type": "custom", "custom": {"name": "sql", "format": grammar}}]
    sim.script(Reply(calls=[Call("sql", {"input": "SELECT 1"})]))
    answer = chat(gateway, tools=tools, tool_choice={"type": "custom", "custom": {"name": "sql"}})
    assert answer.calls[0]["custom"] == {"name": "sql", "input": "SELECT 1"}
    assert "SELECT .+" in sim.requests[0].seen.functions[0].description
    assert chat(gateway, [*HI, answer.message, *results_for(answer.message)], tools=tools).text == "Hello"
    assert sim.requests[1].seen.calls == [Call("sql", {"input": "SELECT 1"})]


def test_legacy_functions_get_a_function_call_reply(lab, route, stream):
    sim, gateway = lab.site(route)
    functions = [tool["function"] for tool in TOOLS]
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
    answer = chat(gateway, functions=functions, stream=stream)
    assert (answer.finish, answer.calls) == ("function_call", [])
    assert answer.message["function_call"]["name"] == "weather"
    assert json.loads(answer.message["function_call"]["arguments"]) == {"city": "Omsk"}
    result = {"role": "function", "name": "weather", "content": "snow"}
    assert chat(gateway, [*HI, answer.message, result], functions=functions).text == "Hello"
    assert "snow" in sim.requests[-1].seen.results[0].text
