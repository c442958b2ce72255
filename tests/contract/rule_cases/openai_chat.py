"""The rules of Chat Completions servers."""

from tests.contract.rule_cases import Case, lacks
from tests.harness.samples import ANSWER_SCHEMA, WEATHER, call, output, user


def on(dialect, body, upstream):
    return Case(body, upstream, "openai-chat", {"profile": {"dialect": dialect}})


CASES = {
    "openai_chat.reasoning_off": on(
        "deepseek",
        {"tools": [WEATHER], "tool_choice": "required"},
        lambda request: (request.body["thinking"], request.seen.forced) == ({"type": "disabled"}, "weather"),
    ),
    "openai_chat.parallel_calls_unenforced": on(
        "ollama", {"tools": [WEATHER], "parallel_tool_calls": False}, lacks("parallel_tool_calls")
    ),
    "openai_chat.format_described": on(
        "deepseek",
        {"text": {"format": {"type": "json_schema", "name": "reply", "schema": ANSWER_SCHEMA}}},
        lambda request: (
            request.body["response_format"] == {"type": "json_object"}
            and '"required":["answer"]' in request.seen.system
        ),
    ),
    "openai_chat.turn_inserted": on(
        "mistral",
        {"input": [user("Weather?"), call("c1"), output("c1"), user("And now?")]},
        lambda request: (
            [message.role for message in request.seen.messages] == ["user", "assistant", "tool", "assistant", "user"]
        ),
    ),
}
