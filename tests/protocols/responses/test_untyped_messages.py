"""The OpenAI SDKs and OpenCode send messages without `type`. Such a body must not take the slow decoding path."""

import json

import pytest

from gateway.protocols import strict
from gateway.protocols.responses.decode import decode, decode_websocket_frame
from tests.harness.samples import call, output


@pytest.mark.parametrize(("decoder", "fields"), [(decode, {}), (decode_websocket_frame, {"type": "response.create"})])
def test_messages_without_a_type_decode_like_typed_ones_on_the_fast_path(monkeypatch, decoder, fields):
    def request(**tag):
        items = [
            {**tag, "role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            {"role": "developer", "type": "additional_tools", "tools": []},
            {**tag, "content": "Looking.", "role": "assistant", "id": "msg_1"},
            call("a"),
            output("a"),
        ]
        return decoder(json.dumps({**fields, "model": "m", "input": items}).encode(), frozenset()).request

    monkeypatch.setattr(strict, "parse_json", lambda body: pytest.fail("the body took the slow path"))
    assert request() == request(type="message")
