"""The `openai` SDK, the gateway and a real model. These test the wire: the local model is too small to judge."""

import json

import openai
import pytest

from tests.harness.samples import output, user
from tests.harness.sites import ALIAS

pytestmark = pytest.mark.live

CITIES = ["Omsk", "Paris"]
WEATHER = {
    "type": "function",
    "name": "weather",
    "description": "Tells the weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string", "enum": CITIES}}, "required": ["city"]},
}
FORCED = {"tools": [WEATHER], "tool_choice": {"type": "function", "name": "weather"}}


def streamed(gateway, input, **fields):
    """The events, and the response that the last one carries."""
    events = list(gateway.sdk.responses.create(model=ALIAS, input=input, stream=True, timeout=150, **fields))
    return events, events[-1].response


def joined(events, kind):
    return "".join(event.delta for event in events if event.type == f"response.{kind}.delta")


def test_text_is_streamed_with_its_usage(gateway):
    events, response = streamed(gateway, "What is the capital of France?", instructions="Answer in one sentence.")
    assert response.status == "completed", response.error
    assert "Paris" in response.output_text
    assert joined(events, "output_text") == response.output_text
    assert response.usage.input_tokens > 0 and response.usage.output_tokens > 0


def test_a_forced_call_is_streamed_and_its_result_is_accepted(gateway):
    question = user("What is the weather in Paris?")
    events, response = streamed(gateway, [question], **FORCED)
    assert response.status == "completed", response.error
    calls = [item for item in response.output if item.type == "function_call"]
    assert {call.name for call in calls} == {"weather"}
    assert json.loads(calls[0].arguments)["city"] in CITIES
    assert joined(events, "function_call_arguments") == "".join(call.arguments for call in calls)

    history = [question, *response.output, *(output(call.call_id, "It snows.") for call in calls)]
    _, after = streamed(gateway, history, tools=[WEATHER], tool_choice="none")
    assert after.error is None
    assert after.output


@pytest.mark.pitfall(27)
def test_a_real_overflow_has_the_code_that_clients_compact_on(local_gateway):
    with pytest.raises(openai.BadRequestError) as refusal:
        streamed(local_gateway, "one two three " * 2000)
    assert refusal.value.code == "context_length_exceeded"
