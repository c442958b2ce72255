"""Which replies count as empty or as a call written as text."""

import json

import pytest

from gateway.core.delta import Failure, Finish, FinishReason, TextDelta
from gateway.core.rules import Effect
from gateway.pipeline.mistakes import MistakeError
from gateway.pipeline.postprocess.call_markup import MARKUPS
from tests.harness.mistakes import CALLS_AS_TEXT, call_as_text
from tests.harness.offline import plan_for, selection_for
from tests.harness.samples import WEATHER, call, output, read_shared, shared_files, user

pytestmark = pytest.mark.clause("S16")

SELECTION = selection_for("openai_compatible", "some-model")


def after_postprocessors(plan, deltas):
    for postprocess in plan.postprocessors:
        deltas = postprocess(deltas)
    return deltas


def is_call(text, **body):
    deltas = [*map(TextDelta, text), Finish(FinishReason.STOP)]
    *passed, last = after_postprocessors(plan_for(SELECTION, tools=[WEATHER], **body), deltas)
    assert passed == deltas[:-1]
    return isinstance(last, Failure)


@pytest.mark.parametrize("markup", MARKUPS)
def test_a_call_that_ends_the_reply_is_found(markup):
    text = call_as_text("weather", markup)
    for before in ("", "I will look.", "```sh\nls\n```\n", "Use `ls`. ", text + "\n"):
        assert is_call(before + text + "\n"), before
    assert is_call(call_as_text("Weather", markup))


@pytest.mark.parametrize("markup", MARKUPS)
def test_a_near_miss_stays_text(markup):
    text = call_as_text("weather", markup)
    for near_miss in (
        f"The model writes {text} when it needs a tool.",
        f"The model writes {text} and gets {{}}",
        f"The model writes {text} and then <b>waits</b>",
        f"For example:\n```xml\n{text}\n```",
        f"For example:\n```\n{text}",
        f"````md\n```\n{text}",
        f"~~~\n{text}",
        f"For example, `{text}`",
        "> " + text.replace("\n", ""),
        call_as_text("shell", markup),
    ):
        assert not is_call(near_miss), near_miss
    assert not is_call(call_as_text("clock", markup), input=[user("Hi"), call("a", "clock"), output("a")])


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "weather", "arguments": {}}',
        '<tool_call>{"arguments": {}, "name": "weather"}}</tool_call>',
        '<tool_call>{"name": "weather", "arguments": {"city": "a "b""}</tool_call>',
        '<function=weather>{"city": "Omsk"}</function>',
        "<tool_call>weather</tool_call>",
        'assistantcommentary to=functions.weather json{"city": "Omsk"}',
        CALLS_AS_TEXT["dsml"].replace("NAME", "weather").replace("\uff5c", "||"),
    ],
)
def test_a_damaged_call_is_found(text):
    assert is_call(text)


RECORDED_KINDS = {
    "anthropic": ("anthropic", "claude-sonnet-4-5"),
    "gemini": ("gemini", "gemini-2.5-flash"),
    "gigachat": ("gigachat", "GigaChat-3-Ultra"),
    "openai_chat": ("openai_compatible", "some-model"),
    "openai_responses": ("openai_responses", "gpt-5.5"),
}


def declared_tools(node):
    """The functions in a recorded request, in any provider's format."""
    if isinstance(node, dict):
        schemas = [node[key] for key in ("parameters", "input_schema", "parametersJsonSchema") if key in node]
        if "name" in node and schemas:
            yield {"type": "function", "name": node["name"], "parameters": schemas[0]}
            return
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from declared_tools(child)


@pytest.mark.parametrize("file", shared_files("recordings/*/*.json"))
def test_no_recorded_reply_causes_a_recovery(file):
    for exchange in read_shared(file)["exchanges"]:
        response, api_mode = exchange["response"], file.stem[:2] if file.parent.name == "gigachat" else None
        if response["status"] != 200 or api_mode not in (None, "v1", "v2"):
            continue
        tools = list(declared_tools(exchange["request"])) or [WEATHER]
        plan = plan_for(selection_for(*RECORDED_KINDS[file.parent.name], api_mode=api_mode), tools=tools)
        body = response["body"] if isinstance(response["body"], str) else json.dumps(response["body"])
        plan.reader.begin(response["content_type"])
        deltas = after_postprocessors(plan, plan.reader.feed(body.encode()) + plan.reader.end())
        assert not any(isinstance(delta, Failure) and isinstance(delta.error, MistakeError) for delta in deltas)
        assert not [rule.id for rule in plan.reply_rules if rule.effect is Effect.RECOVERY]
