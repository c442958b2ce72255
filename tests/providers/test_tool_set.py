"""Which tools the model is offered, and which of them it must call."""

import pytest
from msgspec.structs import replace

from gateway.core import rules
from gateway.core.turn import ToolCall, ToolCallKind
from gateway.providers.normalize import freeform
from gateway.providers.normalize.conversation import Choice
from gateway.providers.normalize.hosted_options import HostedRules
from gateway.providers.normalize.names import NameRules
from gateway.providers.normalize.tools import ToolSet, report_unenforced_constraints
from gateway.providers.planning_state import PlanningState
from tests.harness.offline import decoded
from tests.harness.plans import GIGACHAT, able, refusal
from tests.harness.samples import APPLY_PATCH, CLOCK, DOCS, TOOL_SEARCH, WEATHER

pytestmark = pytest.mark.clause("A2", "A9")

SEARCH = {"type": "web_search"}
ABLE = able(GIGACHAT, web_search="supported", hosted_with_functions="supported")
APART = able(ABLE, hosted_with_functions="unsupported")
UNABLE = able(ABLE, web_search="unsupported")


def boxed(tools, choice=None, selection=ABLE):
    planning = PlanningState(decoded({"tools": tools, "tool_choice": choice}).turn, selection)
    return ToolSet(planning, NameRules(), HostedRules({"web_search": ()})), planning


def offered(*arguments):
    toolbox, planning = boxed(*arguments)
    functions, hosted, choice = toolbox.resolve_tools_and_choice()
    return [tool.name for tool in (*functions, *hosted)], choice, [*planning.rules.values()]


def named(name, **fields):
    return {"type": "function", "name": name, **fields}


def allowed(mode, *tools):
    return {"type": "allowed_tools", "mode": mode, "tools": tools}


@pytest.mark.parametrize(
    ("tools", "choice", "names", "settled"),
    [
        ([], "none", [], Choice()),
        ([WEATHER], None, ["weather"], Choice()),
        ([SEARCH, SEARCH], None, ["web_search"], Choice()),
        ([WEATHER, WEATHER], "none", ["weather"], Choice("none")),
        ([WEATHER], "required", ["weather"], Choice("required", function="weather")),
        ([SEARCH], "required", ["web_search"], Choice("required", hosted="web_search")),
        ([WEATHER, SEARCH], "required", ["weather", "web_search"], Choice("required")),
        ([WEATHER, CLOCK], named("clock"), ["weather", "clock"], Choice("required", function="clock")),
        ([WEATHER, SEARCH], SEARCH, ["weather", "web_search"], Choice("required", hosted="web_search")),
        ([DOCS], named("lookup"), ["mcp__docs__lookup"], Choice("required", function="mcp__docs__lookup")),
        ([TOOL_SEARCH], {"type": "tool_search"}, ["tool_search"], Choice("required", function="tool_search")),
        ([WEATHER, CLOCK, SEARCH], allowed("auto", named("clock")), ["clock"], Choice()),
        (
            [WEATHER, CLOCK, SEARCH],
            allowed("required", named("clock"), SEARCH),
            ["clock", "web_search"],
            Choice("required"),
        ),
    ],
)
def test_tool_choice_is_resolved(tools, choice, names, settled):
    assert offered(tools, choice) == (names, settled, [])


@pytest.mark.parametrize(
    ("tools", "choice", "selection", "names"),
    [
        ([SEARCH], None, UNABLE, []),
        ([{"type": "local_shell"}], "none", ABLE, []),
        ([WEATHER, SEARCH], None, APART, ["weather"]),
        ([WEATHER, SEARCH], "required", UNABLE, ["weather"]),
        ([WEATHER, SEARCH], named("weather"), UNABLE, ["weather"]),
    ],
)
def test_a_hosted_tool_that_is_only_offered_may_be_left_out(tools, choice, selection, names):
    assert offered(tools, choice, selection)[::2] == (names, [rules.HOSTED_TOOL])


def test_a_hosted_tool_alone_needs_no_functions():
    assert offered([SEARCH], None, able(APART, functions="unsupported"))[0] == ["web_search"]


@pytest.mark.parametrize(
    ("tools", "choice", "selection", "param", "why"),
    [
        ([SEARCH], "required", UNABLE, "tool_choice", "support web_search"),
        ([WEATHER, SEARCH], SEARCH, APART, "tool_choice", "support hosted_with_functions"),
        ([{"type": "local_shell"}], "required", ABLE, "tool_choice", "No route runs"),
        ([], "required", ABLE, "tool_choice", "has no tools"),
        ([WEATHER], named("clock"), ABLE, "tool_choice", "exactly one"),
        ([DOCS, DOCS | {"name": "other"}], named("lookup"), ABLE, "tool_choice", "exactly one"),
        ([DOCS], named("lookup", namespace="other"), ABLE, "tool_choice", "exactly one"),
        ([WEATHER], None, able(ABLE, functions="unsupported"), "tools", "support functions"),
        ([WEATHER, CLOCK | {"name": "weather"}], None, ABLE, "tools[1]", "same name"),
    ],
)
def test_what_cannot_be_offered_as_asked_is_refused(tools, choice, selection, param, why):
    error = refusal(offered, tools, choice, selection)
    assert (error.param, why in error.message) == (param, True)


@pytest.mark.parametrize(("name", "told"), [("weather", []), ("gone", [rules.UNDECLARED_TOOL])])
def test_a_past_call_keeps_its_tool_known_without_offering_it(name, told):
    toolbox, planning = boxed([WEATHER])
    assert toolbox.register_past_call(ToolCall(kind=ToolCallKind.FUNCTION, id="a", name=name, arguments="{}")) == name
    assert ([function.name for function in toolbox.resolve_tools_and_choice()[0]], [*planning.rules.values()]) == (
        ["weather"],
        told,
    )
    assert toolbox.by_name[name].name == name
    assert toolbox.by_name["weather"].description == WEATHER["description"]


def test_every_function_has_a_schema():
    functions = boxed([named("bare"), APPLY_PATCH, WEATHER])[0].resolve_tools_and_choice()[0]
    assert [function.schema for function in functions[:2]] == [b'{"type":"object","properties":{}}', freeform.SCHEMA]
    assert b"city" in functions[2].schema


@pytest.mark.parametrize(
    ("tool", "keywords", "told"),
    [
        (WEATHER, {}, []),
        (APPLY_PATCH, {}, [rules.GRAMMAR]),
        (WEATHER | {"strict": True}, {}, [rules.STRICT]),
        (WEATHER | {"strict": True}, {"strict": False}, []),
    ],
)
def test_what_is_not_enforced_is_reported(tool, keywords, told):
    toolbox, planning = boxed([tool])
    report_unenforced_constraints(toolbox.resolve_tools_and_choice()[0], planning, **keywords)
    assert [*planning.rules.values()] == told


@pytest.mark.parametrize(("length", "repeated"), [(500, True), (501, False)])
def test_a_long_namespace_description_is_sent_once(length, repeated):
    space = {"type": "namespace", "name": "n", "description": "x" * length, "tools": [*map(named, "abc")]}
    first, second = boxed([space], allowed("auto", named("b"), named("c")))[0].resolve_tools_and_choice()[0]
    assert first.description == f"About the n tools: {'x' * length}"
    assert second.description == (first.description if repeated else "About the n tools: see the description of n__b.")


@pytest.mark.parametrize(
    ("can_defer", "choice", "names"),
    [(False, None, ["a"]), (False, named("b"), ["a", "b"]), (True, None, ["a", "b"])],
)
def test_a_deferred_tool_is_sent_only_if_the_route_can_defer_it_or_it_is_forced(can_defer, choice, names):
    turn = decoded({"tools": [named("a"), named("b")], "tool_choice": choice}).turn
    turn = replace(turn, tools=[turn.tools[0], replace(turn.tools[1], deferred=True)])
    planning = PlanningState(turn, replace(ABLE, traits={**ABLE.traits, "deferred_tools": can_defer}))
    functions = ToolSet(planning, NameRules(), HostedRules()).resolve_tools_and_choice()[0]
    assert [function.name for function in functions] == names
