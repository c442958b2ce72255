"""Anthropic's own rules."""

from tests.contract.rule_cases import Case, lacks, says
from tests.harness.samples import WEATHER, call, output, user

HAIKU = {"model": "claude-haiku-4-5"}
THINKS = {"reasoning": {"effort": "low"}, "tools": [WEATHER]}
EITHER = {**WEATHER, "parameters": {"oneOf": [WEATHER["parameters"], {"properties": {"zip": {"type": "integer"}}}]}}

CASES = {
    "anthropic.schema_reduced": Case(
        {"tools": [EITHER]},
        lambda request: list(request.seen.functions[0].schema["properties"]) == ["city", "zip"],
        "anthropic",
    ),
    "anthropic.format_as_text": Case(
        {"text": {"format": {"type": "json_object"}}}, says("one JSON object"), "anthropic", reply="{}"
    ),
    "anthropic.sampling_adjusted": Case({**THINKS, "temperature": 0.2}, lacks("temperature"), "anthropic"),
    "anthropic.thinking_adjusted": Case({**THINKS, "tool_choice": "required"}, lacks("thinking"), "anthropic", HAIKU),
    "anthropic.thinking_paused": Case(
        {**THINKS, "input": [user("Hi"), call("a"), output("a")]}, lacks("thinking"), "anthropic", HAIKU
    ),
    "anthropic.output_limit_capped": Case(
        {"max_output_tokens": 100_000}, lambda request: request.seen.max_tokens == 64_000, "anthropic", HAIKU
    ),
}
