"""GigaChat's own rules."""

from tests.contract.rule_cases import Case, lacks, says
from tests.contract.rule_cases.common import with_a_state_id
from tests.harness.samples import WEATHER, call, image, output, user

BOUNDED = {**WEATHER, "parameters": {"type": "object", "properties": {"days": {"type": "integer", "maximum": 7}}}}

CASES = {
    "gigachat.strict_without_required": Case(
        {"text": {"format": {"type": "json_schema", "strict": True, "schema": BOUNDED["parameters"]}}},
        lambda request: request.body["response_format"]["strict"],
        reply='{"days":3}',
    ),
    "gigachat.reasoning_off": Case(
        {"model": "GigaChat-3-Ultra", "reasoning": {"effort": "high"}},
        lacks("high"),
        built_in={"GATEWAY_DISABLE_REASONING": "1"},
    ),
    "gigachat.text_counted": Case({}, lambda request: request.body["input"] == ["Hi"], path="/responses/input_tokens"),
    "gigachat.files_not_counted": Case(
        {"input": [user("Hi", image())]},
        lambda request: request.body["input"] == ["Hi"],
        path="/responses/input_tokens",
    ),
    "gigachat.schema_reduced": Case(
        {"tools": [BOUNDED]},
        lambda request: (
            request.seen.functions[0].schema["properties"]["days"]
            == {"type": "integer", "description": 'Must also satisfy: {"maximum":7}'}
        ),
    ),
    "gigachat.effort_as_text": Case(
        {"tools": [WEATHER], "reasoning": {"effort": "high"}}, says("Reasoning effort: high.")
    ),
    "gigachat.other_call_form": Case(
        {"input": [user("Hi"), call("call_1"), output("call_1")]},
        lambda request: request.body["messages"][1]["content"] == "",
        site={"wants_empty_content": True},
    ),
    "gigachat.state_id_omitted": Case(with_a_state_id, lacks("state_id"), site={"profile": {"replay_state_id": False}}),
}
