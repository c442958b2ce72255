"""Gemini's own rules."""

from tests.contract.rule_cases import Case, says
from tests.harness.samples import ANSWER_SCHEMA, WEATHER, said

OLDER = {"model": "gemini-2.5-pro"}
DIGITS = {"type": "object", "properties": {"code": {"type": "string", "pattern": "^[0-9]+$"}}}


def as_json(schema):
    return {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema}}}


CASES = {
    "gemini.sampling_ignored": Case(
        {"temperature": 0.2},
        lambda request: "temperature" not in request.body["generationConfig"],
        "gemini",
        {"model": "gemini-3.7-flash"},
    ),
    "gemini.schema_reduced": Case(
        as_json(DIGITS),
        lambda request: (
            request.seen.schema["properties"]["code"]
            == {"type": "string", "description": 'Must also satisfy: {"pattern":"^[0-9]+$"}'}
        ),
        "gemini",
    ),
    "gemini.format_as_text": Case(
        {**as_json(ANSWER_SCHEMA), "tools": [WEATHER]},
        says("one JSON object", '"answer"'),
        "gemini",
        OLDER,
        reply='{"answer":"Yes"}',
    ),
    "gemini.serial_calls_as_text": Case(
        {"tools": [WEATHER], "parallel_tool_calls": False}, says("one function at a time"), "gemini"
    ),
    "gemini.thinking_adjusted": Case(
        {"messages": [said("user", "Hi")], "thinking": {"type": "enabled", "budget_tokens": 50_000}},
        lambda request: request.body["generationConfig"]["thinkingConfig"]["thinkingBudget"] == 32_768,
        "gemini",
        OLDER,
        path="/chat/completions",
    ),
    "gemini.output_limit_capped": Case(
        {"max_output_tokens": 100_000}, lambda request: request.seen.max_tokens == 65_536, "gemini"
    ),
}
