"""`validate_tool_calls`: a call that fails a check never reaches the client, on either protocol."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from gateway.pipeline.postprocess.validation.patterns import has_unchecked_pattern
from gateway.pipeline.postprocess.validation.schemas import BoundedSchemaValidator, UncheckableError
from tests.harness.chat import chat, chat_tool, results_for
from tests.harness.samples import APPLY_PATCH, CLOCK, DOCS, ROOT, TOOL_SEARCH, said
from tests.simulators import Call, Fault, Reply, Search

CHECKED = {"validate_tool_calls": True, "max_calls": 2}
PAINT = {
    "type": "function",
    "name": "paint",
    "parameters": {
        "type": "object",
        "properties": {
            "colour": {"type": "string", "enum": ["red", "blue"]},
            "coats": {"type": "integer", "maximum": 3},
        },
        "required": ["colour"],
    },
}
TOOLS = [chat_tool(PAINT), chat_tool(CLOCK)]
RED = Call("paint", {"colour": "red"})
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
BACKTRACKS, NEARLY = "^(a+)+$", "a" * 100 + "!"


def assert_both_protocols_fail(sim, gateway, reply, check, *, forced=None, **fields):
    sim.script(*[reply] * 3)
    on_chat = {**fields, **({"tool_choice": chat_tool({"name": forced})} if forced else {})}
    on_responses = {**fields, **({"tool_choice": {"type": "function", "name": forced}} if forced else {})}
    plain, streamed = (chat(gateway, tools=TOOLS, stream=stream, **on_chat) for stream in (False, True))
    response = gateway.stream(tools=[PAINT, CLOCK], **on_responses)
    assert (plain.http.status_code, streamed.calls, response.status) == (502, [], "failed")
    for answer in (plain, streamed, response):
        assert answer.error["code"] == "provider_failure"
        assert f"check {check} " in answer.error["message"]
        assert "x9" not in answer.http.text
    assert response.items("function_call") == []


@pytest.mark.clause("E2")
@pytest.mark.parametrize(
    ("check", "call"),
    [
        ("unknown_tool", Call("x9")),
        ("missing_field", Call("paint", {"coats": 1, "note": "x9"})),
        ("wrong_enum", Call("paint", {"colour": "x9"})),
        # GigaChat is never sent `maximum`, so this is the client's own schema.
        ("schema", Call("paint", {"colour": "red", "coats": 4})),
    ],
)
def test_a_bad_call_fails_its_check_on_every_route(lab, route, check, call):
    assert_both_protocols_fail(*lab.site(route, model_keys=CHECKED), Reply("Painting.", calls=[call]), check)


@pytest.mark.parametrize(
    ("check", "calls", "fields"),
    [
        ("invalid_json", [Call("paint", "{'colour': 'x9'}")], {}),
        ("invalid_json", [Call("paint", '["x9"]')], {}),
        ("wrong_enum", [RED, Call("paint", {"colour": "x9"})], {}),
        ("too_many_calls", [RED] * 3, {}),
        ("too_many_calls", [RED] * 2, {"parallel_tool_calls": False}),
        ("required_call", [], {"tool_choice": "required"}),
        ("required_call", [Call("clock")], {"forced": "paint"}),
        ("unknown_tool", [RED], {"tool_choice": "none"}),
    ],
)
def test_one_invalid_call_withholds_all_calls(lab, check, calls, fields):
    site = lab.site("openai-chat", model_keys=CHECKED)
    assert_both_protocols_fail(*site, Reply("Painting.", calls=calls), check, **fields)


def test_a_valid_call_passes_unchanged_with_its_state(lab, route):
    sim, gateway = lab.site(route, model_keys=CHECKED)
    sim.script(Reply("Painting.", reasoning="Red.", calls=[RED]))
    answer = chat(gateway, tools=TOOLS, stream=True, reasoning_effort="low")
    assert (answer.text, answer.runnable) == ("Painting.", [("paint", RED.arguments)])
    history = [said("user", "Hi"), answer.message, *results_for(answer.message)]
    assert chat(gateway, history, tools=TOOLS, reasoning_effort="low").text == "Hello"
    assert not sim.refusals


def test_without_the_option_an_invalid_call_reaches_the_client(lab):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(Reply(calls=[Call("paint", {"colour": "green"})]))
    assert chat(gateway, tools=TOOLS).runnable == [("paint", {"colour": "green"})]


@pytest.mark.clause("S12")
def test_a_call_that_was_cut_off_is_not_shown_at_all(lab):
    sim, gateway = lab.site("openai-chat", model_keys=CHECKED)
    sim.script(Reply(calls=[RED, RED], fault=Fault.cut_call()))
    answer = chat(gateway, tools=TOOLS, stream=True)
    assert (answer.finish, len(answer.calls), len(answer.runnable)) == ("length", 1, 1)


def test_namespaced_freeform_and_search_tools_are_known_by_their_own_names(lab):
    sim, gateway = lab.site("openai-chat", model_keys={"validate_tool_calls": True})
    calls = [Call("lookup", {"city": "Omsk"}), Call("apply_patch", {"input": "{"}), Call("tool_search", {"query": "a"})]
    sim.script(Reply(calls=calls))
    types = [item["type"] for item in gateway.stream(tools=[DOCS, APPLY_PATCH, TOOL_SEARCH]).done]
    assert types == ["function_call", "custom_tool_call", "tool_search_call"]


def test_a_hosted_tool_run_satisfies_required(lab):
    sim, gateway = lab.site("gigachat-v2", model_keys=CHECKED)
    sim.script(Reply("Snow.", search=Search()))
    assert gateway.ask(tools=[{"type": "web_search"}], tool_choice="required").status == "completed"


def test_a_ref_is_never_fetched(lab):
    sim, gateway = lab.site("openai-chat", model_keys=CHECKED)
    schema = {"type": "object", "properties": {"colour": {"$ref": f"{sim.origin}/schema.json"}}}
    sim.script(Reply(calls=[RED]))
    answer = chat(gateway, tools=[chat_tool({**PAINT, "parameters": schema})])
    assert "check schema " in answer.error["message"]
    assert "does not fetch schemas" in answer.error["message"]
    assert sim.traffic == sim.requests


def broken(schema, arguments):
    return BoundedSchemaValidator().failed_keyword(json.dumps(schema).encode(), arguments)


def one(subschema):
    return {"properties": {"a": subschema}}


@pytest.mark.parametrize(
    ("schema", "arguments", "keyword"),
    [
        (one({"pattern": BACKTRACKS}), {"a": NEARLY}, "pattern"),
        (one({"$schema": DRAFT_7, "pattern": BACKTRACKS}), {"a": NEARLY}, "pattern"),
        ({"patternProperties": {BACKTRACKS: False}}, {NEARLY: 1}, None),
        ({"additionalProperties": False, "patternProperties": {BACKTRACKS: {}}}, {NEARLY: 1}, "additionalProperties"),
        (one({"pattern": r"^[\u0430-\u044f]+\p{Lu}$"}), {"a": "даЯ"}, None),
        (one({"pattern": r"^(?!\.)"}), {"a": "."}, None),
        (one({"anyOf": [{"enum": ["x"]}, {"type": "null"}]}), {"a": "y"}, "enum"),
        ({"$schema": DRAFT_7, **one({"items": [{"type": "string"}]})}, {"a": [1]}, "type"),
        ({"$defs": {"n": {"required": ["b"]}}, **one({"$ref": "#/$defs/n"})}, {"a": {}}, "required"),
        ({"properties": {"$schema": False}}, {"$schema": "x"}, "false"),
    ],
)
def test_the_failed_schema_keyword_is_reported(schema, arguments, keyword):
    assert broken(schema, arguments) == keyword


def doubling(wrap):
    levels = {str(level): wrap({"$ref": f"#/$defs/{level + 1}"}) for level in range(40)}
    return {"unevaluatedProperties": False, "$ref": "#/$defs/0", "$defs": {**levels, "40": {}}}


@pytest.mark.parametrize(
    ("schema", "arguments", "why"),
    [
        (doubling(lambda ref: {"allOf": [ref, ref]}), {}, "too long"),
        (doubling(lambda ref: {"dependentSchemas": {"a": ref, "b": ref}}), {"a": 1, "b": 1}, "too long"),
        (one({"anyOf": [False] * 50_000}), {"a": "x" * 1_000_000}, "too long"),
        (one({"uniqueItems": True}), {"a": [{"n": n} for n in range(10_000)]}, "too long"),
        (one({"pattern": "[ab]{999}c"}), {"a": "a" * 1_000_000}, "too long"),
        (one({"pattern": "((a{999}){999}){999}"}), {"a": "a"}, "a pattern is"),
        ({"unevaluatedProperties": False, "patternProperties": {BACKTRACKS: {}}}, {NEARLY: 1}, "has both"),
        ({"$ref": "#"}, {}, "too deep"),
        (one({"type": "text"}), {"a": 1}, "not valid"),
    ],
)
def test_a_schema_that_cannot_be_checked_fails_the_reply(schema, arguments, why):
    with pytest.raises(UncheckableError, match=why):
        broken(schema, arguments)


@pytest.mark.parametrize(
    ("pattern", "unchecked"),
    [("(?=a)", True), ("(?<!a)b", True), (r"(a)\1", True), ("a{1,2048}", True), (r"\\1\(?=a{999}(?<n>\")", False)],
)
def test_patterns_that_go_unchecked_are_known_beforehand(pattern, unchecked):
    assert has_unchecked_pattern(json.dumps(one({"pattern": pattern}), separators=(",", ":")).encode()) is unchecked


keys = st.sampled_from(["a", "b", "ab"])
patterns = st.sampled_from(["^a", "b$", "^.$"])
values = st.recursive(
    st.integers(0, 2) | keys, lambda inner: st.dictionaries(keys, inner) | st.lists(inner, max_size=2), max_leaves=5
)
schemas = st.recursive(
    st.booleans()
    | st.fixed_dictionaries({}, optional={"pattern": patterns, "type": st.sampled_from(["string", "object"])}),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(keys, inner),
            "patternProperties": st.dictionaries(patterns, inner),
            "additionalProperties": inner,
            "items": inner,
            "oneOf": st.lists(inner, min_size=1, max_size=2),
        },
    ),
    max_leaves=6,
)


@given(schemas, values)
def test_our_keywords_agree_with_the_librarys_own(schema, value):
    assert (broken(one(schema), {"a": value}) is None) == Draft202012Validator(schema).is_valid(value)


def test_the_libraries_are_not_imported_at_the_start():
    code = "import sys, gateway.server.app; print({'jsonschema', 're2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
