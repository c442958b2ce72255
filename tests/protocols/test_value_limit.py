"""A body with too many JSON values is refused before it is decoded. Text inside strings is not counted."""

import gzip
import json
import random

import pytest

from gateway.core.errors import GatewayError
from gateway.protocols.responses.decode import decode, decode_frame
from gateway.protocols.value_limit import MAX_VALUES, has_more_values
from tests.harness.samples import call, output, user

TOO_MANY = b"[" + b"{}," * MAX_VALUES + b"{}]"


def random_value(rng, depth):
    def text():
        return "".join(rng.choices('\\",[]{}: \nя', k=rng.randrange(8)))

    kind, size = rng.randrange(5 if depth else 3), rng.randrange(5)
    if kind == 3:
        return [random_value(rng, depth - 1) for _ in range(size)]
    if kind == 4:
        return {text(): random_value(rng, depth - 1) for _ in range(size)}
    return text() if kind else rng.choice([0, -1.5, None, True])


def count_values(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count_values, children))


def test_the_count_is_exact_wherever_the_chunks_end():
    rng = random.Random(1)
    for _ in range(500):
        value = [random_value(rng, 4) for _ in range(2)]
        text = json.dumps(value, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
        body, count = text.replace("[]", "[  ]").encode(), count_values(value)
        for chunk_size in (1, 2, 3, 7, 1000):
            assert not has_more_values(body, count, chunk_size), body
            assert has_more_values(body, count - 1, chunk_size), body


@pytest.mark.parametrize(
    "path",
    [
        "/responses",
        "/responses/compact",
        "/responses/input_tokens",
        "/chat/completions",
        "/embeddings",
        "/conversations",
    ],
)
def test_every_endpoint_refuses_too_many_values(lab, path):
    sim, gateway = lab.site("gigachat-v1")
    body = gzip.compress(b'{"model":"gw-model","input":%b}' % TOO_MANY, 1)
    reply = gateway.http.post(path, content=body, headers={"content-encoding": "gzip"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "invalid_request")
    assert "more than 500,000 JSON values" in reply.text
    assert sim.traffic == []


def test_a_websocket_frame_has_the_same_limit():
    with pytest.raises(GatewayError, match="JSON values"):
        decode_frame(b'{"type":"response.create","input":%b}' % TOO_MANY, frozenset())


def test_a_large_json_file_in_a_tool_result_is_one_value():
    file = json.dumps([{"a": "\\"}] * MAX_VALUES)
    body = json.dumps({"input": [user("Read it"), call("a"), output("a", file)]}).encode()
    assert decode(body, frozenset()).turn.messages[-1].parts[0].content[0].text == file
