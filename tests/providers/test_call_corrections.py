"""The spelling of a call is corrected only if there is one possible reading."""

import json
import random

import pytest

from gateway.core.delta import ArgumentsDelta, CallEnd, CallStart, Failure, Finish, FinishReason
from tests.harness.offline import plan_for, upstream_body
from tests.harness.samples import APPLY_PATCH, CLOCK, DOCS, PATCH, WEATHER, user
from tests.pipeline.test_call_markup import SELECTION, after_postprocessors

pytestmark = pytest.mark.clause("S17")

NUMBERS = {"ms": {"type": "number"}, "lines": {"anyOf": [{"type": "array", "items": {"type": ["integer", "null"]}}]}}
RUN = {"type": "function", "name": "exec_command", "parameters": {"type": "object", "properties": NUMBERS}}
TOOLS = [RUN, APPLY_PATCH, DOCS, WEATHER, {**CLOCK, "name": "mcp__sky__weather"}, {**CLOCK, "name": "mcp__sky__wind"}]
SIMPLE_PATCH = '*** Begin Patch\n*** Update File: a.txt\n@@\n-a\n+"b"\n*** End Patch'


def restored(name, *fragments, **body):
    """The call's start, its arguments, and the rules. Each fragment arrives in a read of its own."""
    plan = plan_for(SELECTION, **{"tools": TOOLS, **body})
    sent = [CallStart(0, "a", name), *(ArgumentsDelta(0, each) for each in fragments), Finish(FinishReason.STOP)]
    start, *deltas, end, _ = [each for delta in sent for each in after_postprocessors(plan, [delta])]
    assert end == CallEnd(0)
    return start, "".join(delta.fragment for delta in deltas), {rule.id for rule in plan.reply_rules}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Exec_Command ExecCommand exec-command functions.exec_command functions_exec_command", (None, "exec_command")),
        ("exec_command<|channel|>commentary default_api:exec_command", (None, "exec_command")),
        ("lookup mcp__docs.lookup functions.mcp__docs__lookup", ("mcp__docs", "lookup")),
        ("wind", (None, "mcp__sky__wind")),
    ],
)
def test_a_name_is_corrected(names, expected):
    for name in names.split():
        start, _, rules = restored(name)
        assert ((start.namespace, start.name), rules) == (expected, {"recovery.tool_name"}), name


def test_a_similar_or_ambiguous_name_is_not_corrected():
    tools = [*TOOLS, {**CLOCK, "name": "wind", "defer_loading": True}]
    for name in ("shell", "exec", "exec_commands", "other.exec_command", "Weather", "weather", "Wind", "<|call|>"):
        start, _, rules = restored(name, tools=tools)
        assert (start.name, rules) == (name, set())


@pytest.mark.clause("S15")
def test_a_corrected_name_is_checked_against_the_tool_choice():
    plan = plan_for(SELECTION, tools=TOOLS, tool_choice={"type": "function", "name": "weather"})
    assert [type(delta) for delta in after_postprocessors(plan, [CallStart(0, "a", "Exec_Command")])] == [Failure]


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "./a.txt", "patch": SIMPLE_PATCH, "explanation": "Fix it.", "workdir": "."},
        {"command": ["apply_patch", SIMPLE_PATCH]},
        {"input": json.dumps({"input": SIMPLE_PATCH})},
        {"input": json.dumps(SIMPLE_PATCH)},
        {"input": f"```diff\n{SIMPLE_PATCH}\n```"},
        f"```json\n{json.dumps({'input': SIMPLE_PATCH})}\n```",
        json.dumps(json.dumps({"input": SIMPLE_PATCH})),
        json.dumps({"input": SIMPLE_PATCH}).replace("\\n", "\n"),
    ],
)
def test_a_whole_patch_is_unwrapped(arguments):
    _, text, rules = restored("apply_patch", arguments if isinstance(arguments, str) else json.dumps(arguments))
    assert (text.rstrip("\n"), rules) == (SIMPLE_PATCH, {"recovery.wrapped_patch"})


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "b.txt", "patch": SIMPLE_PATCH},
        {"workdir": "/elsewhere", "patch": SIMPLE_PATCH},
        {"dry_run": True, "patch": SIMPLE_PATCH},
        {"command": ["echo", SIMPLE_PATCH]},
        {"old": PATCH, "new": SIMPLE_PATCH},
        {"path": "a.txt", "patch": SIMPLE_PATCH.removesuffix("*** End Patch")},
        {"path": "a.txt", "patch": "--- a/a.txt\n+++ b/a.txt\n@@ -1,1 +1,1 @@\n-a\n+b\n"},
    ],
)
def test_any_other_patch_reaches_the_client_and_the_history_as_it_was_written(arguments):
    _, text, rules = restored("apply_patch", json.dumps(arguments))
    assert (text, rules) == (json.dumps(arguments), set())
    assert in_history("apply_patch", text) == arguments


def test_an_escape_beside_raw_line_breaks_has_two_readings():
    arguments = '{"input": "' + SIMPLE_PATCH.replace('"b"', "'b\\n'") + '"}'
    assert restored("apply_patch", arguments)[1] == arguments
    assert in_history("apply_patch", arguments) == {"invalid_arguments": arguments}


def test_json_input_of_another_freeform_tool_stays_wrapped_in_the_history():
    assert in_history("query", '{"a":1,"b":2}') == {"input": '{"a":1,"b":2}'}


def in_history(name, text):
    items = [user("Hi"), {"type": "custom_tool_call", "call_id": "a", "name": name, "input": text}]
    [call] = upstream_body(plan_for(SELECTION, input=items))["messages"][1]["tool_calls"]
    return json.loads(call["function"]["arguments"])


UNCHANGED = [
    r'{"cmd": "sleep 1.0, \"ms\": 2.0 \\", "ms": 10.05, "version": 1.0}',
    '{"ms": 1.0e3, "lines": [1.5, 0.001]}',
    '{"cmd": ["ls", "-l"], "ms": "1000.0"}',
    '{"ms": 1.5.0}',
    '{"ms": 1.',
    '"ls -l"',
    json.dumps(json.dumps("{}")),
]


@pytest.mark.parametrize(
    ("arguments", "expected", "rules"),
    [
        (r'{"cmd":"a.0 \\","ms":1000.0}', r'{"cmd":"a.0 \\","ms":1000}', {"recovery.whole_number"}),
        ('{"lines": [1.00, -2.0 ,3.5], "ms": 0.0\n}', '{"lines": [1, -2 ,3.5], "ms": 0\n}', {"recovery.whole_number"}),
        (json.dumps('{"ms": 5.0}'), '{"ms": 5}', {"recovery.whole_number", "recovery.encoded_twice"}),
        *((arguments, arguments, set()) for arguments in UNCHANGED),
    ],
)
def test_arguments_are_the_same_however_they_are_divided(arguments, expected, rules):
    chance = random.Random(arguments)
    cuts = [sorted(chance.sample(range(len(arguments)), 3)) for _ in range(10)]
    divided = [[arguments[:a], arguments[a:b], arguments[b:c], arguments[c:]] for a, b, c in cuts]
    for fragments in ([arguments], list(arguments), *divided):
        assert restored("exec_command", *fragments)[1:] == (expected, rules), fragments


def test_arguments_stream_without_delay():
    plan = plan_for(SELECTION, tools=TOOLS)
    after_postprocessors(plan, [CallStart(0, "a", "exec_command")])
    for fragment in ('{"cmd": "sleep 1.', "0", '", "ms": 10', ".5"):
        assert after_postprocessors(plan, [ArgumentsDelta(0, fragment)]) == [ArgumentsDelta(0, fragment)]
