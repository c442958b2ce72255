"""A body with too many JSON values is refused before it is decoded. Text inside strings is not counted."""

import gzip
import json
import random
import re
import tracemalloc
from threading import current_thread

import pytest

from gateway.core.errors import GatewayError
from gateway.protocols import embeddings
from gateway.protocols.responses.decode import decode, decode_websocket_frame
from gateway.protocols.strict import parse_json
from gateway.protocols.value_limit import (
    MAX_NON_ASCII_TEXT,
    MAX_SCHEMA_VALUES,
    MAX_VALUES,
    check_body_limits,
    has_more_json_values_than,
    non_ascii_text_size,
)
from gateway.providers.normalize.history import is_json_object
from tests.harness.samples import call, output, user

TOO_MANY = b"[" + b"{}," * embeddings.MAX_VALUES + b"{}]"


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
            assert not has_more_json_values_than(body, count, chunk_size), body
            assert has_more_json_values_than(body, count - 1, chunk_size), body


@pytest.mark.parametrize(
    "path",
    [
        "/responses",
        "/responses/compact",
        "/responses/input_tokens",
        "/chat/completions",
        "/messages",
        "/embeddings",
        "/conversations",
    ],
)
def test_every_endpoint_refuses_too_many_values(lab, path):
    sim, gateway = lab.site("gigachat-v1")
    body = gzip.compress(b'{"model":"gw-model","input":%b}' % TOO_MANY, 1)
    reply = gateway.http.post(path, content=body, headers={"content-encoding": "gzip"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "invalid_request")
    assert f"more than {'500,000' if path == '/embeddings' else '150,000'} JSON values" in reply.text
    assert sim.traffic == []


def test_a_websocket_frame_has_the_same_limit():
    with pytest.raises(GatewayError, match="JSON values"):
        decode_websocket_frame(b'{"type":"response.create","input":%b}' % TOO_MANY, frozenset())


def test_a_large_json_file_in_a_tool_result_is_one_value():
    file = json.dumps([{"a": "\\"}] * MAX_VALUES)
    body = json.dumps({"input": [user("Read it"), call("a"), output("a", file)]}).encode()
    assert decode(body, frozenset()).turn.messages[-1].parts[0].content[0].text == file


def test_the_size_of_non_ascii_strings_is_exact_wherever_the_chunks_end():
    rng = random.Random(2)
    for _ in range(500):
        texts = ["".join(rng.choices('\\"u0a\n\x1bя😀', k=rng.randrange(6))) for _ in range(4)]
        encoded = [json.dumps(text, ensure_ascii=rng.random() < 0.5).encode() for text in texts]
        expected = sum(len(each) - 2 for each, text in zip(encoded, texts, strict=True) if not text.isascii())
        for chunk_size in (4, 5, 7, 1000):
            assert non_ascii_text_size(b"[%b]" % b",".join(encoded), chunk_size) == expected, encoded


def test_an_attachment_does_not_count_as_non_ascii_text():
    long = b"a" * MAX_NON_ASCII_TEXT
    check_body_limits('["Снег", "%s\\u002B\\/"]'.encode() % long)
    with pytest.raises(GatewayError, match="24 MB of text"):
        check_body_limits('["😀%s"]'.encode() % long)


def test_only_lone_surrogates_are_replaced():
    rng = random.Random(3)
    for _ in range(2000):
        pieces = rng.choices([r"\ud83d", r"\uDE00", r"\\", "ud83d", "ude00", r"\n", "я"], k=rng.randrange(7))
        body = f'["{"".join(pieces)}"]'
        assert parse_json(body.encode()) == [re.sub("[\ud800-\udfff]", "\ufffd", json.loads(body)[0])]


def test_json_inside_a_string_is_checked_without_building_its_values():
    text = (b'{"a":%b}' % TOO_MANY).decode()
    tracemalloc.start()
    try:
        assert [is_json_object(each) for each in (text, text[:-1], text[5:-1], text + "x")] == [
            True,
            False,
            False,
            False,
        ]
        assert tracemalloc.get_traced_memory()[1] < 5 * len(text)
    finally:
        tracemalloc.stop()


def test_the_schemas_of_a_request_share_one_limit(lab):
    sim, gateway = lab.site("gigachat-v1")
    schema = {"type": "object", "properties": {"a": {"enum": list(range(MAX_SCHEMA_VALUES // 2))}}}
    tools = [{"type": "function", "name": "f", "parameters": schema}]
    answer = gateway.ask(tools=tools, text={"format": {"type": "json_schema", "name": "a", "schema": schema}})
    assert (answer.http.status_code, "50,000 JSON values" in answer.error["message"], sim.requests) == (413, True, [])


def test_references_cannot_multiply_the_values_of_a_stored_item(lab):
    _, gateway = lab.site("gigachat-v1")
    gateway.sdk.conversations.create(items=[{**user(*["a"] * 1000), "id": "msg_1"}])
    answer = gateway.ask([{"type": "item_reference", "id": "msg_1"}] * 200)
    assert (answer.http.status_code, "JSON values" in answer.error["message"]) == (413, True)


def test_a_very_large_body_is_decoded_off_the_event_loop(lab, monkeypatch):
    monkeypatch.setattr("gateway.core.context._VERY_LARGE_BODY", 1000)
    threads = []
    monkeypatch.setattr("gateway.protocols.strict.check_body_limits", lambda *_: threads.append(current_thread()))
    _, gateway = lab.site("gigachat-v1")
    assert [gateway.ask(text, store=False).text for text in ("Hi", "Hi" * 1000)] == ["Hello"] * 2
    assert [thread is gateway._thread for thread in threads] == [True, False]
    assert gateway.ask("Hi" * 1000, temperature="warm").error["param"] == "temperature"
