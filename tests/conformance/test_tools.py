"""Tools on their way up, calls on their way back, and histories of any shape."""

import json

import pytest

from tests.harness.samples import (
    APPLY_PATCH,
    CLOCK,
    DOCS,
    PATCH,
    TOOL_SEARCH,
    WEATHER,
    call,
    image,
    output,
    outputs_for,
    png,
    said,
    user,
)
from tests.simulators import Call, Fault, Reply

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

THINK = {"reasoning": {"effort": "medium", "summary": "auto"}}


def round_trip(sim, gateway, reply, tools, **fields):
    """The first answer, and what the provider saw when the client sent it back with its results."""
    sim.script(reply, "Done")
    first = gateway.stream(tools=tools, **fields)
    second = gateway.stream([user("Hi"), *first.done, *outputs_for(first.done, "it snows")], tools=tools, **fields)
    assert second.text == "Done"
    assert not second.rules & {"history.foreign_state_dropped", "history.refused_state_dropped", "history.result_added"}
    return first, sim.requests[-1].seen


@clause("S5", "A10")
@pitfall(8, 18, 21)
@pytest.mark.parametrize("fields", [{}, THINK], ids=["plain", "thinking"])
def test_a_call_makes_the_round_trip(sim, gateway, fields):
    reply = Reply("Looking.", reasoning="Hm.", calls=[Call("weather", {"city": "Омск"})])
    first, seen = round_trip(sim, gateway, reply, [WEATHER], **fields)
    (made,) = first.items("function_call")
    assert (made["name"], json.loads(made["arguments"]), first.text) == ("weather", {"city": "Омск"}, "Looking.")
    assert seen.calls == [Call("weather", {"city": "Омск"})]
    assert "it snows" in seen.results[0].text


@pitfall(20)
def test_parallel_calls_stay_apart(sim, gateway, route):
    calls = [Call("weather", {"city": "Omsk"}), Call("clock"), Call("weather", {"city": "Tver"})]
    calls = calls[:1] if route == "gigachat-v1" else calls  # v1 makes one call at a time.
    first, seen = round_trip(sim, gateway, Reply(calls=calls), [WEATHER, CLOCK], **THINK)
    made = first.items("function_call")
    assert [Call(item["name"], json.loads(item["arguments"])) for item in made] == calls == seen.calls
    assert len({item["call_id"] for item in made}) == len(calls)


@pitfall(13)
def test_a_namespaced_call_comes_back_in_its_namespace(sim, gateway):
    first, seen = round_trip(sim, gateway, Reply(calls=[Call("lookup", {"city": "Omsk"})]), [DOCS])
    assert (first.output[-1]["namespace"], first.output[-1]["name"]) == ("mcp__docs", "lookup")
    assert [made.name for made in seen.calls] == seen.names


@pitfall(14)
def test_a_patch_comes_back_as_raw_text(sim, gateway):
    def patching(seen):
        native = seen.functions[0].schema is None
        return Reply(calls=[Call("apply_patch", PATCH if native else {"input": PATCH})])

    sim.brain = patching
    first = gateway.stream(tools=[APPLY_PATCH])
    assert (first.done[-1]["type"], first.done[-1]["input"]) == ("custom_tool_call", PATCH)
    gateway.stream([user("Hi"), *first.done, *outputs_for(first.done)], tools=[APPLY_PATCH])
    assert sim.requests[-1].seen.calls[0].arguments in (PATCH, {"input": PATCH})


@pitfall(15)
def test_a_tool_search_adds_what_it_found(sim, gateway):
    first, seen = round_trip(sim, gateway, Reply(calls=[Call("tool_search", {"query": "docs"})]), [TOOL_SEARCH])
    found = first.done[-1]
    assert (found["type"], found["execution"], found["arguments"]) == ("tool_search_call", "client", {"query": "docs"})
    assert seen.names[-1].endswith("lookup")
    assert seen.names[-1] in seen.results[0].text


@clause("G3")
@pitfall(16)
def test_any_name_makes_the_round_trip(sim, gateway):
    names = [
        "web_search",
        "dart-mcp-server/read_package_uris",
        "a.b",
        "a_b",
        "9lives",
        "погода",
        "x" * 90 + "1",
        "x" * 90 + "2",
    ]
    tools = [{**CLOCK, "name": name} for name in names] + [DOCS, {**CLOCK, "name": "mcp__docs__lookup"}]
    for position, name in enumerate([*names, "lookup", "mcp__docs__lookup"]):
        sim.brain = lambda seen, position=position: Reply(calls=[Call(seen.names[position])])
        assert gateway.ask(tools=tools).output[-1]["name"] == name


@pitfall(17)
@pytest.mark.parametrize(
    "schema",
    [
        None,
        {"type": "object"},
        {"properties": {"a": {}}},
        {"oneOf": [{"type": "object", "properties": {"a": {"type": "string"}}}, {"type": "object"}]},
        {"$ref": "#/$defs/A", "$defs": {"A": {"type": "object", "properties": {"next": {"$ref": "#/$defs/A"}}}}},
        {
            "type": "object",
            "properties": {"a": {"type": ["string", "null"]}, "b": {"enum": [1, 2]}, "c": {"type": "array"}},
        },
        {
            "$schema": "x",
            "type": "object",
            "properties": {"a b$": {"const": 1}},
            "additionalProperties": {"type": "string"},
        },
    ],
    ids=range(7),
)
@pytest.mark.parametrize("strict", [False, True])
def test_no_schema_breaks_a_request(gateway, schema, strict):
    assert gateway.ask(tools=[{**CLOCK, "parameters": schema, "strict": strict}]).status == "completed"


@pytest.mark.parametrize(
    ("choice", "mode", "names"),
    [
        ("auto", "auto", ["weather", "clock"]),
        ({"type": "function", "name": "clock"}, "forced", None),
        (
            {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "clock"}]},
            "auto",
            ["clock"],
        ),
    ],
    ids=["auto", "named", "allowed"],
)
def test_a_tool_choice_reaches_the_provider(sim, gateway, choice, mode, names):
    answer = gateway.ask(tools=[WEATHER, CLOCK], tool_choice=choice)
    seen = sim.requests[0].seen
    assert seen.tool_choice == mode
    assert seen.names == names if names else answer.output[-1]["name"] == "clock"


def test_none_forbids_calls(sim, gateway):
    gateway.ask(tools=[WEATHER], tool_choice="none")
    assert sim.requests[0].seen.tool_choice == "none" or not sim.requests[0].seen.names


@clause("A8")
def test_required_is_enforced_or_reported(sim, gateway):
    answer = gateway.ask(tools=[WEATHER, CLOCK], tool_choice="required")
    assert (sim.requests[0].seen.tool_choice == "required") != ("tool_choice.unenforced" in answer.rules)


@pitfall(4)
def test_no_tools_means_no_tool_fields(sim, gateway):
    gateway.ask(
        [user("Hi"), call("a"), output("a"), user("Sum up")], tools=[], tool_choice="auto", parallel_tool_calls=False
    )
    fields = {"tools", "functions", "tool_choice", "function_call", "tool_config", "toolConfig", "parallel_tool_calls"}
    assert not fields & set(sim.requests[0].body)


@clause("S12")
@pitfall(22)
@pytest.mark.parametrize(
    "ending",
    [{"fault": Fault.cut_call()}, {"finish": "length"}, {"finish": "content_filter"}, {"fault": Fault.cut()}],
    ids=str,
)
def test_a_call_that_was_cut_off_is_never_done(sim, gateway, ending):
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})], **ending))
    answer = gateway.stream(tools=[WEATHER])
    assert answer.status in ("incomplete", "failed")
    assert not [item for item in answer.done if item["type"] == "function_call"]
    assert "response.function_call_arguments.done" not in answer.types


@clause("A10")
@pitfall(6, 9, 10)
@pytest.mark.parametrize(
    "items",
    [
        pytest.param([call("a"), call("b"), output("b"), output("a")], id="parallel"),
        pytest.param([call("a"), call("b"), output("b", "aborted"), call("c"), output("a"), output("c")], id="amid"),
        pytest.param([call("a"), user("Stop"), output("a")], id="late result"),
        pytest.param([call("a"), output("a"), call("a"), output("a")], id="repeated id"),
        pytest.param([call("a"), call("a"), output("a"), output("a"), output("a")], id="repeated in one turn"),
        pytest.param([call("eval:18/" + "x" * 99), output("eval:18/" + "x" * 99)], id="odd id"),
        pytest.param([call(""), output("")], id="empty id"),
        pytest.param([call("a", arguments=""), output("a", "")], id="empty"),
        pytest.param([call("a", arguments='{"city": '), output("a", " ")], id="cut arguments"),
        pytest.param([call("a", arguments="[1]"), output("a", '{"$ref": "x"}')], id="array arguments"),
        pytest.param([call("a", arguments="[" * 5000), output("a", "{" * 5000)], id="deep"),
        pytest.param([call("a", "no such: tool"), output("a", [])], id="undeclared"),
        pytest.param([call("a", ""), output("a")], id="nameless"),
        pytest.param([call("a"), said("assistant", "Meanwhile"), output("a")], id="text after call"),
        pytest.param([call("a")], id="unanswered"),
        pytest.param([said("assistant", "Hello"), output("a")], id="orphan"),
        pytest.param([said("assistant", " "), said("assistant", [])], id="blank"),
        pytest.param([{"type": "reasoning", "summary": [], "encrypted_content": "gw1_broken"}], id="lone thought"),
        pytest.param([call("call_gw1_AAAA"), output("call_gw1_AAAA")], id="damaged state"),
    ],
)
@pytest.mark.parametrize("fields", [{}, THINK], ids=["plain", "thinking"])
def test_any_history_is_repaired(gateway, items, fields):
    assert gateway.ask([user("Hi"), *items], tools=[WEATHER], **fields).status == "completed"


@pitfall(6)
def test_each_result_stays_with_its_call(sim, gateway):
    items = [call("a"), call("b", "clock", "{}"), output("b", "noon"), output("a", "snow")]
    gateway.ask([user("Hi"), *items], tools=[WEATHER, CLOCK])
    seen = sim.requests[0].seen
    assert [made.name for made in seen.calls] == ["weather", "clock"]
    assert ["snow" in seen.results[0].text, "noon" in seen.results[1].text] == [True, True]


@clause("G9")
@pitfall(11)
def test_images_from_the_user_and_from_tools_are_sent_as_images(sim, gateway):
    shown = [
        user("Look", image(png(1)), image(png(2))),
        call("a"),
        call("b"),
        output("a", [image(png(3))]),
        output("b"),
    ]
    assert gateway.ask(shown, tools=[WEATHER]).status == "completed"
    seen = sim.requests[0].seen
    assert [media.data for media in seen.media] == [png(1), png(2), png(3)]
    assert "iVBOR" not in seen.text


def test_a_compaction_trigger_gives_one_item_that_opens_again(sim, gateway):
    sim.script(Reply(["We fixed ", "the parser."], reasoning="Hm."))
    first = gateway.stream([user("Hi"), call("a"), output("a"), {"type": "compaction_trigger"}], tools=[WEATHER])
    assert [item["type"] for item in first.done] == ["compaction"]
    gateway.ask([*first.done, user("Go on")])
    assert "We fixed the parser." in sim.requests[-1].seen.text


@pytest.mark.parametrize("reply", [Reply("Half a summ", finish="length"), Reply(" ")], ids=["cut", "empty"])
def test_half_a_summary_never_replaces_a_history(sim, gateway, reply):
    sim.script(reply)
    answer = gateway.stream([user("Hi"), {"type": "compaction_trigger"}])
    assert answer.status != "completed"
    assert answer.output == []


@clause("R8")
@pitfall(27)
def test_a_history_that_overflows_can_still_be_compacted(lab, route):
    sim, gateway = lab.site(route, window=2000)
    history = [user("Fix the parser"), *(item for n in "abcde" for item in (call(n), output(n, n * 2000)))]
    assert gateway.stream(history).error["code"] == "context_length_exceeded"
    answer = gateway.stream([*history, {"type": "compaction_trigger"}], store=False)
    assert ([item["type"] for item in answer.done], "history.truncated" in answer.rules) == (["compaction"], False)
    read = " ".join(request.seen.text for request in sim.requests if request.status == 200)
    assert all(text in read for text in ("Fix the parser", *(n * 2000 for n in "abcde")))


def test_a_declared_tool_overrides_what_an_old_search_found(sim, gateway):
    found = {"type": "tool_search_output", "call_id": "a", "tools": [{**CLOCK, "name": "weather"}]}
    gateway.ask([user("Hi"), {"type": "tool_search_call", "call_id": "a"}, found], tools=[WEATHER])
    assert list(sim.requests[0].seen.functions[0].schema["properties"]) == ["city"]
