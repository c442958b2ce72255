"""What goes up to GigaChat."""

import json
from hashlib import sha256
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.providers.gigachat.request import hash_to_uuid
from tests.harness.offline import plan_for, selection_for, upstream_body
from tests.harness.samples import APPLY_PATCH, CLOCK, DOCS, WEATHER, call, output, outputs_for, said, user
from tests.simulators import Call, Fault, Reply

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

OMSK = Call("weather", {"city": "Omsk"})


def body_for(model="GigaChat-2-Max", mode="v1", **fields):
    return upstream_body(plan_for(selection_for("gigachat", model, api_mode=mode), **fields))


def converse(gateway, turns):
    history = [user("Hi")]
    for _ in range(turns):
        answer = gateway.stream(history, tools=[WEATHER, CLOCK])
        assert answer.status == "completed"
        history += answer.done + outputs_for(answer.done)
    return history


@clause("G3")
def test_names_stay_readable():
    names = ["dart-mcp-server/read_package_uris", "web_search", "_private", "a" * 40 + "b" * 40]
    functions = body_for(tools=[DOCS, *({**CLOCK, "name": name} for name in names)])["functions"]
    *plain, long = (function["name"] for function in functions)
    assert plain == ["mcp__docs__lookup", "dart_mcp_server_read_package_uris", "fn_web_search", "fn__private"]
    assert (len(long), long[:28], long[-28:]) == (64, "a" * 28, "b" * 28)


@pitfall(14)
def test_apply_patch_is_described_with_an_example():
    (function,) = body_for(tools=[APPLY_PATCH])["functions"]
    assert function["parameters"]["required"] == ["input"]
    assert all(
        f"\n*** {line}" in function["description"]
        for line in ("Begin Patch", "Add File: ", "Update File: ", "End Patch")
    )


@clause("G5")
@pitfall(18)
@pytest.mark.parametrize(
    ("text", "wrapped"),
    [(' {"a": 1.10}\n', False), ('plain "text"\n', True), ("[1]", True), ("42", True), ("{broken", True), ("", True)],
)
def test_a_result_is_an_object_with_its_content_unchanged(text, wrapped):
    content = body_for(input=[user("Hi"), call("a"), output("a", text)])["messages"][-1]["content"]
    assert json.loads(content) == {"result": text} if wrapped else content == text


@given(st.text())
def test_a_session_id_is_the_uuid_of_the_keys_hash(key):
    assert hash_to_uuid(key) == str(UUID(bytes=sha256(key.encode()).digest()[:16], version=4))


@clause("G5")
def test_arguments_keep_their_digits_both_ways(lab, mode):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    sim.script(Reply(calls=[Call("weather", {"id": 2**70, "text": "a b"})]))
    history = converse(gateway, 2)
    assert history[1]["arguments"] == f'{{"id":{2**70},"text":"a b"}}'
    assert sim.requests[-1].seen.calls[0].arguments["id"] == 2**70


@clause("G6")
@pitfall(6)
def test_v1_gets_pairs_with_null_content():
    items = [user("Hi"), said("assistant", "Both."), call("a"), call("b"), output("a"), output("b")]
    messages = body_for(input=items, tools=[WEATHER])["messages"]
    assert [(message["role"], message["content"]) for message in messages[1:]] == [
        ("assistant", "Both."),
        *[("assistant", None), ("function", '{"result":"snow"}')] * 2,
    ]


@clause("G6")
def test_a_final_user_message_is_added_only_with_functions():
    items = [user("Hi"), said("assistant", "So")]
    assert [body_for(input=items, tools=tools)["messages"][-1]["role"] for tools in ([], [WEATHER])] == [
        "assistant",
        "user",
    ]


@clause("G6", "G7")
@pytest.mark.parametrize(
    ("route", "server", "options", "sign"),
    [
        ("gigachat-v1", {"wants_null_content": True, "wants_state_id": True}, {}, '"content":null'),
        ("gigachat-v1", {"call_in_last_frame": True}, {"content_beside_call": "empty"}, '"content":""'),
        ("gigachat-v2", {"result_role": "function"}, {"result_role": "function"}, '"role":"function"'),
        ("gigachat-v2", {"call_ids": False}, {}, '"tool_state_id"'),
    ],
)
def test_profile_options_adapt_the_request_to_servers_that_differ(lab, route, server, options, sign):
    sim, gateway = lab.site(route, profile=options, **server)
    sim.script(Reply(calls=[OMSK, Call("clock")] if route.endswith("v2") else [OMSK]))
    converse(gateway, 2)
    assert sim.refusals == []
    assert sign.encode() in sim.requests[-1].raw


@clause("G7", "A10")
@pitfall(8)
def test_the_state_id_survives_a_restart_in_a_short_call_id(lab, mode):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    sim.script(Reply(calls=[OMSK]))
    history = converse(gateway, 1)
    assert len(history[1]["call_id"]) == 64
    (state_id,) = sim.states
    restarted = lab.gateway(gateway.variables, prefix=f"/{mode}", model=sim.model)
    assert restarted.ask(history, tools=[WEATHER]).rules == set()
    assert state_id.encode() in sim.requests[-1].raw
    assert restarted.ask(history, tools=[WEATHER], model="GigaChat-2-Pro").rules == {"history.foreign_state_dropped"}
    assert state_id.encode() not in sim.requests[-1].raw


@clause("G7", "R8")
def test_a_count_mismatch_causes_only_one_retry_in_a_conversation(lab):
    sim, gateway = lab.built_in()
    sim.brain = lambda seen: Reply(calls=[OMSK, Call("clock")])
    converse(gateway, 6)
    assert [request.status for request in sim.requests] == [200, 422, 200, 200, 200, 200, 200]


@clause("R8")
def test_a_count_mismatch_without_state_ids_is_not_retried(lab):
    sim, gateway = lab.built_in()
    sim.script(Fault.status(422, "Function calls count does not match function results count"))
    assert (gateway.ask().http.status_code, len(sim.requests)) == (400, 1)


@clause("G8")
@pytest.mark.parametrize(
    ("model", "mode", "tools", "effort", "native", "line"),
    [
        ("GigaChat-3-Ultra", "v1", [], "high", "high", False),
        ("GigaChat-3-Ultra", "v1", [WEATHER], "high", None, True),
        ("GigaChat-3-Ultra", "v2", [WEATHER], "high", "medium", False),
        ("GigaChat-2-Max", "v2", [], "low", None, True),
        ("GigaChat-3-Ultra", "v2", [], "none", None, False),
        ("GigaChat-3-Ultra", "v2", [], None, None, False),
    ],
)
def test_an_effort_is_sent_as_a_field_only_where_supported(lab, model, mode, tools, effort, native, line):
    sim, gateway = lab.built_in(prefix=f"/{mode}", model=model)
    sim.script(Reply("4", reasoning=["2 ", "and 2."]))
    answer = gateway.stream(tools=tools, reasoning={"effort": effort})
    assert answer.output[0]["summary"] == [{"type": "summary_text", "text": "2 and 2."}]
    assert (sim.requests[0].seen.effort, sim.requests[0].seen.system) == (native, f"Reasoning effort: {effort}." * line)


def test_the_operators_defaults_fill_what_the_client_left_out(lab):
    variables = {"GATEWAY_DEFAULT_EFFORT": "High", "GATEWAY_DEFAULT_MAX_TOKENS": "99", "GIGACHAT_PROFANITY_CHECK": "0"}
    sim, gateway = lab.built_in({**variables, "GIGACHAT_FLAGS": '["a", "b"]'}, model="GigaChat-3-Ultra")
    gateway.ask()
    sent = {key: sim.requests[0].body[key] for key in ("reasoning_effort", "max_tokens", "profanity_check", "flags")}
    assert sent == {"reasoning_effort": "high", "max_tokens": 99, "profanity_check": False, "flags": ["a", "b"]}


@pitfall(5)
def test_sampling_parameters_are_sent_in_forms_that_gigachat_accepts():
    body = body_for(temperature=0, top_p=0, text={"format": {"type": "json_object"}})
    assert (body["temperature"], body["top_p"], body["max_tokens"]) == (0.0001, 0, 8192)
    assert body["response_format"] == {"type": "json_schema", "schema": {"type": "object"}, "strict": False}


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [("GigaChat-3-Ultra", None, True), ("GigaChat-3-Ultra", False, None), ("GigaChat-2-Max", True, None)],
)
def test_parallel_calls_are_requested_only_from_ultra(model, asked, sent):
    body = body_for(model, "v2", tools=[WEATHER], parallel_tool_calls=asked)
    assert body["model_options"].get("parallel_tool_calls") is sent


def test_a_model_that_takes_whole_schemas_gets_them(lab):
    sim, gateway = lab.site("gigachat-v2", model_keys={"traits": {"schemas": "whole"}})
    schema = {"type": "object", "properties": {"days": {"type": "integer", "maximum": 7}}}
    assert gateway.ask(tools=[{**CLOCK, "parameters": schema}]).rules == set()
    assert sim.requests[0].seen.functions[0].schema == schema


@clause("E2", "E3", "E4")
@pitfall(27)
@pytest.mark.parametrize(
    ("fault", "status", "code", "words"),
    [
        (Fault.status(402), 402, "provider_failure", "payment"),
        (
            Fault.status(413, "Tokens limit exceeded for index 0: 5000 (max 4096)"),
            400,
            "context_length_exceeded",
            "Compact",
        ),
        (
            Fault.status(422, "Requested model does not support functions"),
            400,
            "provider_failure",
            "cannot call functions",
        ),
        (
            Fault.status(422, "INVALID_PARAMS: invalid function result json string context_too_long"),
            400,
            "provider_failure",
            "result",
        ),
        (Fault.status(429), 429, "provider_failure", "rate"),
        (Fault.status(504), 504, "provider_timeout", "timed out"),
    ],
)
def test_known_errors_get_the_gateways_own_message(lab, fault, status, code, words):
    sim, gateway = lab.built_in({"GIGACHAT_MAX_RETRIES": "0"})
    sim.script(fault)
    answer = gateway.ask()
    assert (answer.http.status_code, answer.error["code"]) == (status, code)
    assert all(part in answer.error["message"] for part in (words, f"HTTP {fault.code}, request id "))
    assert ("retry-after" in answer.http.headers) == (status == 429)
