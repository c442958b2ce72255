"""The rules that only Chat Completions can call for, and that of checked calls."""

from tests.contract.rule_cases import Case, lacks, says
from tests.harness.samples import WEATHER

NO_DOTS = {"type": "object", "properties": {"city": {"type": "string", "pattern": r"^(?!\.)"}}}


def on_chat(body, upstream):
    return Case({"messages": [{"role": "user", "content": "Hi"}], **body}, upstream, path="/chat/completions")


CASES = {
    "seed.ignored": on_chat({"seed": 7}, lacks("seed")),
    "logit_bias.ignored": on_chat({"logit_bias": {"50256": -5}}, lacks("50256")),
    "completion.not_stored": on_chat({"store": True, "metadata": {"job": "x9"}}, lacks("x9", "store")),
    "prediction.ignored": on_chat({"prediction": {"type": "content", "content": "x9"}}, lacks("x9")),
    "history.name_as_text": on_chat(
        {"messages": [{"role": "user", "name": "x9", "content": "Hi"}]}, says('[Author: "x9"]\nHi')
    ),
    "functions.first_call_only": on_chat(
        {"functions": [{"name": "clock"}]}, lambda request: request.seen.names == ["clock"]
    ),
    "thinking.budget_as_effort": on_chat(
        {"thinking": {"type": "enabled", "budget_tokens": 2000}}, lambda request: request.seen.effort == "low"
    ),
    "tool.pattern_unchecked": Case(
        {"tools": [{**WEATHER, "parameters": NO_DOTS}]},
        lambda request: request.seen.functions[0].schema == NO_DOTS,
        route="openai-chat",
        site={"model_keys": {"validate_tool_calls": True}},
    ),
}
