"""What a request demands of the reply is checked on every route and both protocols, with no option set."""

import json

import pytest

from gateway.pipeline.postprocess.unusable_reply import UnusableReplyCheck
from gateway.pipeline.postprocess.validation.nulls import with_missing_nulls
from gateway.pipeline.postprocess.validation.schemas import BoundedSchemaValidator
from gateway.providers.normalize.restore_calls import ToolCallRestorer
from tests.harness.chat import chat, chat_tool
from tests.harness.offline import plan_for
from tests.harness.plans import GIGACHAT
from tests.harness.samples import CLOCK, WEATHER
from tests.simulators import Call, Reply

pytestmark = pytest.mark.clause("S15")

PAYMENT = {
    "type": "object",
    "properties": {"amount": {"type": "integer", "maximum": 100}, "note": {"type": ["string", "null"]}},
    "required": ["amount", "note"],
    "additionalProperties": False,
}
PAY = {"type": "function", "name": "pay", "parameters": PAYMENT, "strict": True}
FORMAT = {"type": "json_schema", "name": "payment", "schema": PAYMENT, "strict": True}
OMSK = Call("weather", {"city": "Omsk"})


def for_chat(tools=(), tool_choice=None, text=None):
    fields = {"tools": [chat_tool(tool) for tool in tools], "tool_choice": tool_choice}
    match tool_choice:
        case {"type": "function"}:
            fields["tool_choice"] = chat_tool(tool_choice)
        case {"mode": mode, "tools": allowed}:
            allowed = {"mode": mode, "tools": [chat_tool(tool) for tool in allowed]}
            fields["tool_choice"] = {"type": "allowed_tools", "allowed_tools": allowed}
    if text:
        schema = {key: value for key, value in text["format"].items() if key != "type"}
        fields["response_format"] = {"type": text["format"]["type"], **({"json_schema": schema} if schema else {})}
    return fields


def assert_fails(sim, gateway, reply, check, **fields):
    sim.script(*[reply] * 3)
    response = gateway.stream(**fields)
    plain, streamed = (chat(gateway, stream=stream, **for_chat(**fields)) for stream in (False, True))
    assert (response.status, plain.http.status_code, streamed.runnable) == ("failed", 502, [])
    assert "function_call" not in [item["type"] for item in response.done]
    for answer in (response, plain, streamed):
        assert f"check {check}" in answer.error["message"]


def test_a_call_that_tool_choice_excludes_fails_the_reply(sim, gateway):
    clock = {"type": "function", "name": "clock"}
    only_clock = {"type": "allowed_tools", "mode": "auto", "tools": [clock]}
    for choice, check in [(only_clock, "unknown_tool"), ("none", "unknown_tool"), (clock, "required_call")]:
        assert_fails(sim, gateway, Reply(calls=[OMSK]), check, tools=[WEATHER, CLOCK], tool_choice=choice)
    sim.script(Reply(calls=[Call("clock")]))
    assert gateway.ask(tools=[WEATHER, CLOCK], tool_choice=only_clock).items("function_call")[0]["name"] == "clock"


def test_a_required_call_must_be_made(sim, gateway):
    assert_fails(sim, gateway, Reply("No."), "required_call", tools=[WEATHER, CLOCK], tool_choice="required")


def test_only_a_strict_tool_is_validated_against_its_schema(sim, gateway):
    reply = Reply(calls=[Call("pay", {"amount": 5000, "note": "rent"})])
    assert_fails(sim, gateway, reply, "schema", tools=[PAY])
    sim.script(reply)
    assert gateway.ask(tools=[PAY | {"strict": False}]).status == "completed"


def test_an_answer_must_have_its_format(sim, gateway):
    assert_fails(sim, gateway, Reply('{"amount":5000,"note":null}'), "output_format", text={"format": FORMAT})
    assert_fails(sim, gateway, Reply('Sure! {"a":1}'), "output_format", text={"format": {"type": "json_object"}})


def test_a_fence_is_removed_and_a_cut_answer_is_only_incomplete(sim, gateway):
    sim.script(Reply(["``", '`json\n{"amount":5,', '"note":null}\n`', "``"]), Reply('{"amo', finish="length"))
    answer = gateway.stream(text={"format": FORMAT})
    assert (answer.status, answer.text) == ("completed", '{"amount":5,"note":null}')
    assert gateway.stream(text={"format": FORMAT}).status == "incomplete"


def test_a_format_does_not_apply_to_the_text_beside_a_call(lab):
    sim, gateway = lab.site("anthropic")
    sim.script(Reply("Looking.", calls=[OMSK]))
    answer = gateway.stream(tools=[WEATHER], text={"format": FORMAT})
    assert (answer.status, answer.text) == ("completed", "Looking.")


@pytest.mark.parametrize("route", ["gemini", "anthropic", "openai-chat", "openai-responses"])
def test_without_parallel_calls_the_first_call_is_delivered(sim, gateway):
    sim.script(Reply(calls=[OMSK, Call("clock")]))
    answer = gateway.stream(tools=[WEATHER, CLOCK], parallel_tool_calls=False)
    assert (answer.status, [call["name"] for call in answer.items("function_call")]) == ("completed", ["weather"])


@pytest.mark.parametrize("route", ["gigachat-v1", "gigachat-v2", "gemini"])
def test_a_nullable_parameter_that_the_model_omits_is_null(sim, gateway):
    sim.script(Reply(calls=[Call("pay", {"amount": 5})]))
    (call,) = gateway.stream(tools=[PAY]).items("function_call")
    assert json.loads(call["arguments"]) == {"amount": 5, "note": None}
    assert_fails(sim, gateway, Reply(calls=[Call("pay", {"note": "rent"})]), "missing_field", tools=[PAY])


def test_nulls_are_added_through_references_and_arrays():
    items = {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/payment"}}, {"type": "null"}]}
    schema = {"properties": {"all": items}, "$defs": {"payment": PAYMENT}}
    filled = with_missing_nulls(json.dumps(schema).encode(), '{"all":[{"amount":1.10},{"note":"rent"}]}')
    assert filled == '{"all":[{"amount":1.10,"note":null},{"note":"rent"}]}'


@pytest.mark.parametrize(
    ("schema", "written", "delivered"),
    [
        ({}, "5", 5),
        ({}, '{"a":[true]}', {"a": [True]}),
        ({}, "five", "five"),
        ({}, "12e3456", "12e3456"),
        ({"type": ["string", "array"]}, '["a"]', ["a"]),
        ({"anyOf": [{"type": "string"}, {"type": "array"}]}, '["a"]', ["a"]),
        ({"anyOf": [{"type": "string"}, {"type": "array"}]}, "5", "5"),
        ({"type": "array", "items": {}}, ["5", "a"], [5, "a"]),
        ({"type": ["string", "null"]}, "null", "null"),
        ({"type": "string"}, "5", "5"),
    ],
)
def test_a_value_that_gigachat_was_offered_as_a_string_gets_its_type_back(lab, schema, written, delivered):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(Reply(calls=[Call("put", {"value": written})]))
    tool = {"type": "function", "name": "put", "parameters": {"type": "object", "properties": {"value": schema}}}
    assert chat(gateway, tools=[chat_tool(tool)]).runnable == [("put", {"value": delivered})]


def test_multiple_of_is_exact_for_decimals():
    assert [BoundedSchemaValidator().failed_keyword(b'{"multipleOf":0.01}', price) for price in (19.99, 19.995)] == [
        None,
        "multipleOf",
    ]


def test_a_coding_agents_request_gets_no_check():
    plan = plan_for(GIGACHAT, tools=[WEATHER | {"strict": False}, CLOCK], tool_choice="auto", parallel_tool_calls=True)
    assert [type(each) for each in plan.postprocessors] == [ToolCallRestorer, UnusableReplyCheck]


@pytest.mark.parametrize(("finish", "text"), [(None, "<think>It is 4."), ("length", "")])
def test_an_unclosed_think_tag_is_the_answer_unless_the_reply_was_cut(lab, finish, text):
    sim, gateway = lab.site("openai-chat", profile={"dialect": "vllm"})
    sim.script(Reply(["<think>It ", "is 4."], finish=finish))
    assert gateway.stream().text == text
