"""A generated file reaches the client as standard base64, or the reply fails."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.providers.generated_files import to_standard_base64
from stress.offline import MAIN_ROUTES
from tests.harness.offline import replay

SELECTIONS = {each.name: each.selection for each in MAIN_ROUTES}


def gemini_image(data):
    parts = [{"inlineData": {"mimeType": "image/png", "data": data}}]
    return "gemini", {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}


def chat_image(data):
    message = {"images": [{"image_url": {"url": f"data:image/png;base64,{data}"}}]}
    return "openai-chat", {"choices": [{"message": message, "finish_reason": "stop"}]}


def responses_image(data):
    return "openai-responses", {"status": "completed", "output": [{"type": "image_generation_call", "result": data}]}


def responses_plot(data):
    item = {"type": "code_interpreter_call", "outputs": [{"url": f"data:image/png;base64,{data}"}]}
    return "openai-responses", {"status": "completed", "output": [item]}


def answer_to(route, body):
    return replay(SELECTIONS[route], [json.dumps(body).encode()], "application/json")


@pytest.mark.parametrize("reply", [gemini_image, chat_image, responses_image, responses_plot])
def test_a_damaged_file_fails_the_reply_and_a_readable_one_is_made_standard(reply):
    answer = answer_to(*reply("-_-_\nAA"))
    assert answer.status == "completed" and '+/+/AA=="' in json.dumps(answer.output)
    for damaged in ("{}", "A", "AA=AA", "Ж"):
        assert answer_to(*reply(damaged)).error["code"] == "provider_protocol_error"


@given(st.binary(max_size=200), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes]))
def test_every_spelling_gives_the_same_file(content, encode):
    text = encode(content).decode()
    spellings = (text, text.replace("=", ""), f"data:image/png;base64,{text}")
    assert set(map(to_standard_base64, spellings)) == {base64.b64encode(content).decode()}
