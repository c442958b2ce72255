"""How the fields of a Gemini request become a `Turn`."""

import base64
import json

import pytest
from google.genai import types

from gateway.core import rules
from gateway.core.envelope import UNREADABLE_STATE, ProviderState
from gateway.core.errors import GatewayError
from gateway.core.turn import HostedTool, Options, Text, Thought, ToolCall, ToolChoice, ToolName, ToolResult
from gateway.protocols.base import InboundRequest
from gateway.protocols.gemini.decode import decode_generate
from tests.harness.gemini import declared, model, user
from tests.harness.samples import CLOCK, WEATHER

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

IMAGE = {"inlineData": {"mimeType": "image/png", "data": "+/+/"}}


def turn_of(contents=None, **fields):
    body = json.dumps({"contents": [user("Hi")] if contents is None else contents, **fields}).encode()
    return decode_generate(InboundRequest(body, {"model": "m"}, {}, frozenset())).turn


def refusal_of(**fields):
    """The code and the path of the refusal, whether it comes from the decoder or is left to admission."""
    try:
        (field,) = [each for each in turn_of(**fields).unsupported_fields if isinstance(each.rule_or_reason, str)]
    except GatewayError as error:
        return error.code, error.param
    return "unsupported_semantic", field.path


def parts_of(contents, kind):
    return [part for message in turn_of(contents).messages for part in message.parts if isinstance(part, kind)]


def call(name, **fields):
    return {"functionCall": {"name": name, **fields}}


def response(name, data, **fields):
    return {"functionResponse": {"name": name, "response": data, **fields}}


def test_both_spellings_and_both_kinds_of_base64_give_the_same_turn():
    camel = turn_of(
        [user(IMAGE)],
        systemInstruction=user("Be brief."),
        generationConfig={"topK": 5, "maxOutputTokens": 9, "thinkingConfig": {"includeThoughts": True}},
    )
    snake = turn_of(
        [user({"inline_data": {"mime_type": "image/png", "data": "-_-_"}})],
        system_instruction={"parts": {"text": "Be brief."}},
        generation_config={"top_k": 5.0, "max_output_tokens": 9, "thinking_config": {"include_thoughts": True}},
    )
    assert snake == camel
    assert camel.options == Options(top_k=5, max_output_tokens=9, reasoning_summary="auto")
    assert camel.messages[1].parts[0].url == "data:image/png;base64,+/+/"


def test_one_object_may_stand_for_a_list():
    turn = turn_of({"parts": {"text": "Hi"}}, tools={"function_declarations": {"name": "clock"}})
    assert (turn.messages[0].parts, turn.tools[0].name) == ([Text("Hi")], "clock")


@pytest.mark.parametrize(
    ("thinking", "expected"),
    [
        ({"thinkingBudget": 0}, ("none", None)),
        ({"thinkingBudget": -1}, (None, None)),
        ({"thinkingBudget": 512}, (None, 512)),
        ({"thinkingLevel": "HIGH"}, ("high", None)),
        ({"thinkingLevel": "THINKING_LEVEL_UNSPECIFIED"}, (None, None)),
    ],
)
def test_thinking(thinking, expected):
    options = turn_of(generationConfig={"thinkingConfig": thinking}).options
    assert (options.effort, options.thinking_budget) == expected


@pitfall(17)
def test_an_openapi_schema_becomes_json_schema_and_its_data_is_unchanged():
    schema = {
        "type": "OBJECT",
        "property_ordering": ["type", "ref"],
        "properties": {
            "ref": {"ref": "#/defs/Id", "nullable": True},
            "type": {"type": "STRING", "format": "enum", "enum": ["OBJECT"], "nullable": True, "max_length": "9"},
            "nullable": {"any_of": [{"type": "ARRAY", "items": {"type": "NUMBER"}}], "default": {"type": "STRING"}},
        },
        "defs": {"Id": {"type": "INTEGER", "enum": ["101"], "example": 101}},
    }
    converted = json.loads(turn_of(generationConfig={"responseSchema": schema}).options.output_format.schema)
    assert converted == {
        "type": "object",
        "properties": {
            "type": {"type": ["string", "null"], "enum": ["OBJECT", None], "maxLength": 9},
            "ref": {"anyOf": [{"$ref": "#/$defs/Id"}, {"type": "null"}]},
            "nullable": {"anyOf": [{"type": "array", "items": {"type": "number"}}], "default": {"type": "STRING"}},
        },
        "$defs": {"Id": {"type": "integer", "enum": [101], "examples": [101]}},
    }
    assert list(converted["properties"]) == ["type", "ref", "nullable"]


def test_in_a_json_schema_only_the_case_of_types_changes():
    schema = {"type": "OBJECT", "properties": {"a": {"type": ["null", "STRING"], "const": {"type": "A"}, "ref": 1}}}
    (tool,) = turn_of(tools=declared({"name": "f", "parameters": schema})).tools
    lowered = {"type": "object", "properties": {"a": {"type": ["null", "string"], "const": {"type": "A"}, "ref": 1}}}
    assert json.loads(tool.schema) == lowered


@clause("S15")
def test_the_calling_mode_restricts_functions_and_never_hosted_tools():
    def choice(config, *more):
        return turn_of(tools=[*declared(WEATHER, CLOCK), *more], toolConfig={"functionCallingConfig": config}).choice

    search, clock = ToolName("web_search", hosted=True), ToolName("clock")
    assert choice({"mode": "any", "allowedFunctionNames": ["clock", "clock"]}) == ToolChoice("required", (clock,))
    assert choice({"mode": "NONE"}) == ToolChoice("none")
    assert choice({"mode": "NONE"}, {"googleSearch": {}}) == ToolChoice("auto", (search,))
    validated = {"mode": "VALIDATED", "allowedFunctionNames": ["clock"]}
    assert choice(validated, {"googleSearch": {}}) == ToolChoice("auto", (clock, search))
    assert turn_of(tools=declared(CLOCK), toolConfig={"functionCallingConfig": validated}).tools[0].strict


def test_hosted_tools():
    tools = [
        {"googleSearch": {"excludeDomains": ["a.example"], "searchTypes": {"webSearch": {}}}, "urlContext": {}},
        {"code_execution": {}},
    ]
    config = {"responseModalities": ["Text", "Image"], "imageConfig": {"aspectRatio": "3:2"}}
    assert turn_of(tools=tools, generationConfig=config).tools == [
        HostedTool("image_generation", "generationConfig.responseModalities", {"size": "1536x1024"}),
        HostedTool("web_search", "tools[0].googleSearch", {"excludeDomains": ["a.example"]}),
        HostedTool("url_content_extraction", "tools[0].urlContext"),
        HostedTool("code_interpreter", "tools[1].codeExecution"),
    ]


@clause("A11")
@pitfall(6, 18)
def test_responses_without_ids_answer_the_calls_of_their_name_in_order():
    step = [
        model(call("weather", args={"n": 1}), call("clock"), call("weather", args={"n": 2})),
        user(response("clock", {}), response("weather", {"n": 1}), response("weather", {"n": 2}, id="invented")),
    ]
    ids = [each.id for each in parts_of([user("Hi"), *step, *step], ToolCall)]
    assert len(set(ids)) == 6
    assert [each.id for each in parts_of([user("Hi"), *step], ToolCall)] == ids[:3]
    answered = [each.call_id for each in parts_of([user("Hi"), *step, *step], ToolResult)]
    assert answered == [ids[index] for index in (1, 0, 2, 4, 3, 5)]


def test_an_id_may_have_the_prefix_that_gemini_cli_adds():
    contents = [model(call("clock", id="clock__a-gw0123456789ab")), user(response("clock", {}, id="a-gw0123456789ab"))]
    assert (parts_of(contents, ToolCall)[0].id, parts_of(contents, ToolResult)[0].call_id) == ("a", "a")


@pytest.mark.parametrize(
    ("data", "text", "is_error"),
    [
        ({"output": "a\nb"}, "a\nb", False),
        ({"error": "No such file"}, "No such file", True),
        ({"error": {"code": 2}}, '{"error":{"code":2}}', True),
        ({"output": "a", "error": None}, '{"output":"a","error":null}', False),
        ({"result": [1]}, '{"result":[1]}', False),
    ],
)
def test_a_response_keeps_all_its_content(data, text, is_error):
    (result,) = parts_of([user(response("f", data))], ToolResult)
    assert (result.content, result.is_error) == ([Text(text)], is_error)


@pitfall(11)
def test_a_file_directly_after_a_response_belongs_to_it_and_one_after_text_is_the_users():
    result, own = turn_of([user(response("f", {"output": "Read."}), IMAGE, "And this?", IMAGE)]).messages
    assert result.parts[0].content[1].path == "contents[0].parts[1].inlineData"
    assert (own.role, own.parts[1].path) == ("user", "contents[0].parts[3].inlineData")


def test_the_chunks_of_a_streamed_turn_are_joined():
    chunks = [
        model({"text": "H", "thought": True}),
        model({"text": "m", "thought": True}),
        model("He"),
        model("llo", ""),
    ]
    assert turn_of([user("Hi"), *chunks]).messages[1].parts == [Thought("Hm"), Text("Hello")]


@clause("A10")
@pitfall(9)
def test_a_placeholder_signature_is_no_state_and_any_other_is_foreign():
    placeholder = "skip_thought_signature_validator"
    for signature in (placeholder, base64.b64encode(placeholder.encode()).decode()):
        assert parts_of([model({**call("f"), "thoughtSignature": signature})], Thought) == []
    for signature in ("c2lnLTE=", "gw1/AAAA", "я"):
        assert parts_of([model({"text": "a", "thoughtSignature": signature})], Thought) == [
            Thought("", UNREADABLE_STATE)
        ]


@clause("A12")
@pitfall(1)
def test_an_unknown_field_is_ignored_at_any_depth():
    turn = turn_of([user({"text": "Hi", "mood": 1})], generationConfig={"newKnob": 1}, extra={})
    assert {(field.path, field.rule_or_reason) for field in turn.unsupported_fields} == {
        (path, rules.UNKNOWN_FIELD) for path in ("contents[0].parts[0].mood", "generationConfig.newKnob", "extra")
    }


@clause("A5", "A12", "A13")
@pitfall(5, 15)
@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"contents": [user("Hi", {"hologram": {}, "thoughtSignature": "YQ=="})]}, "contents[0].parts[1].hologram"),
        ({"contents": [user({**IMAGE, "videoMetadata": {"fps": 1}})]}, "contents[0].parts[0].videoMetadata"),
        ({"tools": [{"googleMaps": {}}]}, "tools[0].googleMaps"),
        ({"tools": [{"googleSearch": {}, "fileSearch": {}}]}, "tools[0].fileSearch"),
        ({"tools": [{"mcpServers": [{"name": "a"}]}]}, "tools[0].mcpServers"),
        ({"baseUrl": "x"}, "baseUrl"),
        ({"cachedContent": "cachedContents/a"}, "cachedContent"),
        ({"safetySettings": [{"threshold": "BLOCK_LOW_AND_ABOVE"}]}, "safetySettings[0].threshold"),
        ({"generationConfig": {"candidateCount": 2}}, "generationConfig.candidateCount"),
        ({"generationConfig": {"responseLogprobs": True}}, "generationConfig.responseLogprobs"),
        ({"generationConfig": {"responseModalities": ["AUDIO"]}}, "generationConfig.responseModalities"),
        ({"generationConfig": {"responseMimeType": "text/x.enum"}}, "generationConfig.responseMimeType"),
    ],
)
def test_what_would_change_the_answer_is_refused(fields, path):
    assert refusal_of(**fields) == ("unsupported_semantic", path)


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"contents": []}, "contents"),
        ({"contents": [{"role": "system", "parts": []}]}, "contents[0].role"),
        ({"contents": [user({"text": "a", **IMAGE})]}, "contents[0].parts[0]"),
        ({"contents": [user(call("f"))]}, "contents[0].parts[0]"),
        ({"contents": [model(response("f", {}))]}, "contents[0].parts[0]"),
        ({"contents": [user({"text": 1})]}, "contents[0].parts[0].text"),
        ({"toolConfig": {"functionCallingConfig": {"mode": "ALL"}}}, "toolConfig.functionCallingConfig.mode"),
        ({"generationConfig": {"topK": 1.5}}, "generationConfig.topK"),
        (
            {"generationConfig": {"thinkingConfig": {"thinkingBudget": 9, "thinkingLevel": "LOW"}}},
            "generationConfig.thinkingConfig.thinkingBudget",
        ),
    ],
)
def test_a_wrong_request_is_refused_with_its_path(fields, path):
    assert refusal_of(**fields) == ("invalid_request", path)


@clause("A13")
def test_every_kind_of_tool_in_the_sdk_is_offered_or_refused():
    known = {"function_declarations", "google_search", "google_search_retrieval", "url_context", "code_execution"}
    for name in types.Tool.model_fields.keys() - known:
        assert refusal_of(tools=[{name: {"a": 1}}])[0] == "unsupported_semantic", name


@clause("A10")
def test_a_saved_signature_stays_readable():
    """Clients have saved such values, so this sample must never change."""
    signature = "gw1/Z2Vtafsutsx4nJs0cfIij9wjLPlFmelH2Ioz0/NSU5bn5Oel62amAAC4swwc"
    (message,) = turn_of([model({**call("clock", id="call_1"), "thoughtSignature": signature})]).messages
    assert (message.parts[0], message.parts[1].id) == (Thought("Hm", ProviderState(b"orig", b"signed")), "long-id")
