"""The gateway cannot return log probabilities, so it refuses a request for them."""

import pytest

from tests.harness.chat import chat


def send(gateway, protocol, fields):
    return chat(gateway, **fields) if protocol == "chat" else gateway.ask(**fields)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("protocol", "fields", "param"),
    [
        ("chat", {"logprobs": True}, "logprobs"),
        ("chat", {"top_logprobs": 3}, "top_logprobs"),
        ("responses", {"top_logprobs": 3}, "top_logprobs"),
        ("responses", {"include": ["message.output_text.logprobs"]}, "include[0]"),
    ],
)
def test_a_request_for_logprobs_gets_a_400(lab, protocol, fields, param, stream):
    _, gateway = lab.site("openai-responses")
    answer = send(gateway, protocol, {**fields, "stream": stream})
    assert answer.http.status_code == 400
    assert (answer.error["code"], answer.error["param"]) == ("unsupported_semantic", param)


@pytest.mark.parametrize(
    ("protocol", "fields"),
    [
        ("chat", {"logprobs": False, "top_logprobs": 0}),
        ("responses", {"top_logprobs": 0, "include": ["reasoning.encrypted_content"]}),
    ],
)
def test_a_request_that_turns_logprobs_off_is_accepted(lab, protocol, fields):
    _, gateway = lab.site("openai-responses")
    assert send(gateway, protocol, fields).http.status_code == 200
