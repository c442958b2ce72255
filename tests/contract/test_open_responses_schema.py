"""Validates replies and events against the Open Responses schema, for the features that it shares with OpenAI."""

import functools

import pytest
from jsonschema import Draft202012Validator

from tests.harness.samples import WEATHER, read_shared, user
from tests.simulators import Call, Fault, Reply


@functools.cache
def validator_for(event_type):
    components = read_shared("spec/openresponses.openapi.json")["components"]
    name = next(
        name
        for name, schema in components["schemas"].items()
        if name.endswith("StreamingEvent") and schema["properties"]["type"]["enum"] == [event_type]
    )
    return Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components})


@pytest.mark.clause("S1")
@pytest.mark.parametrize(
    ("reply", "fields"),
    [
        (Reply("So", reasoning="Hm.", calls=[Call("weather")]), {"tools": [WEATHER], "reasoning": {"effort": "low"}}),
        (
            Reply("So", finish="length", usage=None),
            {"text": {"format": {"type": "json_object"}}, "metadata": {"a": "b"}},
        ),
        (Reply("So", fault=Fault.cut()), {"tools": [WEATHER], "tool_choice": {"type": "function", "name": "weather"}}),
        (Reply("Summary"), {"input": [user("Hi"), {"type": "compaction_trigger"}]}),
    ],
    ids=["call", "incomplete", "failed", "compaction"],
)
def test_every_event_is_valid(lab, reply, fields):
    sim, gateway = lab.site("gigachat-v2")
    sim.script(reply)
    for event in gateway.stream(**fields).events:
        assert [error.message for error in validator_for(event["type"]).iter_errors(event)] == []
