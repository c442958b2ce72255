"""The judge on damaged streams: it reports the damage, and never raises."""

import copy
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.cli.contract.findings import Findings
from gateway.cli.contract.judge import judge_stream
from tests.harness.samples import WEATHER
from tests.harness.sites import Lab
from tests.simulators import Call, Reply

VALUES = st.sampled_from([None, True, -1, 7, 1.5, "", "error", "\ud800", [], [None], [{}], {}, {"type": []}])


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("judge")) as lab:
        sim, gateway = lab.site("anthropic")
        sim.script(Reply("Looking.", reasoning="Use the tool.", calls=[Call("weather", {"city": "Omsk"})]))
        return gateway.stream(tools=[WEATHER], reasoning={"effort": "high", "summary": "auto"}).events


def broken_clauses(events, *, renumber=True):
    if renumber:
        events = [{**event, "sequence_number": number} for number, event in enumerate(events)]
    findings = Findings()
    judge_stream(events, findings)
    return {violation.clause for violation in findings.violations}


def test_every_lost_or_repeated_event_is_found(events):
    assert not broken_clauses(events)
    for index, event in enumerate(events):
        if event["type"] != "response.in_progress":
            assert broken_clauses(events[:index] + events[index + 1 :]), f"lost {event['type']}"
            assert broken_clauses(events[: index + 1] + events[index:]), f"repeated {event['type']}"


def test_every_swap_within_an_item_is_found(events):
    for index, (first, second) in enumerate(pairwise(events)):
        if first.get("output_index", -1) == second.get("output_index"):
            swapped = [*events[:index], second, first, *events[index + 2 :]]
            assert broken_clauses(swapped), f"swapped {first['type']} and {second['type']}"


def test_missing_indexes_break_no_clause_about_order(events):
    bare = [{key: value for key, value in event.items() if not key.endswith("_index")} for event in events]
    assert broken_clauses(bare) == {"S13"}


def test_a_call_that_has_only_a_call_id_is_still_followed():
    call = {"type": "function_call", "call_id": "fc_1", "arguments": "{}", "status": "completed"}
    response = {"id": "r", "object": "response", "status": "completed", "output": [call]}
    events = [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.added", "item": {**call, "arguments": ""}},
        {"type": "response.function_call_arguments.delta", "item_id": "fc_1", "delta": "{}"},
        {"type": "response.output_item.done", "item": call},
        {"type": "response.completed", "response": response},
    ]
    # The order is right. The id, the indexes and the arguments' done event are missing.
    assert broken_clauses(events) == {"S1", "S13", "S5"}


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@given(st.data())
def test_any_json_gets_a_verdict(events, data):
    damaged = copy.deepcopy(events)
    found = list(places(damaged))
    for index in data.draw(st.sets(st.integers(0, len(found) - 1), min_size=1, max_size=8)):
        holder, key = found[index]
        if isinstance(holder, dict) and data.draw(st.booleans()):
            del holder[key]
        else:
            holder[key] = data.draw(VALUES)
    assert broken_clauses(damaged, renumber=False) <= {"S1", "S3", "S4", "S5", "S6", "S7", "S8", "S12", "S13"}
