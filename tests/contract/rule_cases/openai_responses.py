"""The rules that OpenAI's two APIs share."""

from tests.contract.rule_cases import Case, lacks
from tests.harness.samples import WEATHER

CASES = {
    "openai.format_not_strict": Case(
        {"text": {"format": {"type": "json_schema", "name": "reply", "schema": WEATHER["parameters"], "strict": True}}},
        lambda request: request.body["text"]["format"]["strict"] is False,
        "openai-responses",
    ),
    "openai.sampling_ignored": Case(
        {"temperature": 0.2, "reasoning": {"effort": "high"}}, lacks("temperature"), "openai-responses"
    ),
    "openai.output_cap_fitted": Case(
        {"max_output_tokens": 5}, lambda request: request.seen.max_tokens == 16, "openai-responses"
    ),
}
