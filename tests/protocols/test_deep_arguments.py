"""A call's arguments go back to the gateway as an object, so a writer must not emit one that a decoder refuses."""

import json

import msgspec
import pytest

from gateway.core import delta as d
from gateway.protocols.base import InboundRequest
from gateway.protocols.gemini.decode import decode_generate
from gateway.protocols.gemini.writer import GeminiWriter
from gateway.protocols.messages.decode import decode
from gateway.protocols.messages.writer import MessagesWriter
from gateway.protocols.strict import MAX_DEPTH

pytestmark = [pytest.mark.clause("A10"), pytest.mark.parametrize("depth", [MAX_DEPTH, MAX_DEPTH + 1])]


def reply_with_call(writer, depth):
    arguments = '{"a":' * depth + "1" + "}" * depth
    writer.start()
    writer.write(
        [d.CallStart(0, "call_1", "f"), d.ArgumentsDelta(0, arguments), d.CallEnd(0), d.Finish(d.FinishReason.STOP)]
    )
    return json.loads(msgspec.json.encode(writer.collect()))


def test_a_messages_reply_is_accepted_back(depth):
    content = reply_with_call(MessagesWriter("m"), depth)["content"]

    decode(json.dumps({"messages": [{"role": "assistant", "content": content}]}).encode(), frozenset())

    assert list(content[0]["input"]) == ["a" if depth == MAX_DEPTH else "invalid_arguments"]


def test_a_gemini_reply_is_accepted_back(depth):
    [candidate] = reply_with_call(GeminiWriter("m", include_thoughts=False), depth)["candidates"]
    body = json.dumps({"contents": [candidate["content"]]}).encode()

    decode_generate(InboundRequest(body, {"model": "m"}, {}, frozenset()))

    assert candidate["finishReason"] == ("STOP" if depth == MAX_DEPTH else "MALFORMED_FUNCTION_CALL")
