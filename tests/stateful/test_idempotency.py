"""`Idempotency-Key`."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.stateful.idempotency import calls as idempotency
from gateway.stateful.idempotency.buffer import BufferedReply, ReplyBuffer
from tests.harness.gateway import eventually
from tests.simulators import Fault, Reply
from tests.stateful.helpers import count, ended, refusal, sql

CONFLICT = (400, "invalid_request", "Idempotency-Key")
BODIES = {
    "stored": ("/responses", {"input": "Hi"}),
    "unstored": ("/responses", {"input": "Hi", "store": False}),
    "chat": ("/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}),
}


def post(gateway, kind="stored", key="one", **fields):
    path, body = BODIES[kind]
    return gateway.http.post(path, json={**gateway.defaults, **body, **fields}, headers={"Idempotency-Key": key})


def dial(gateway, **fields):
    body = json.dumps({**gateway.defaults, "input": "Hi", **fields}, separators=(",", ":")).encode()
    connection = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
    head = f"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\nidempotency-key: one\r\ncontent-length: {len(body)}"
    connection.sendall(f"{head}\r\n\r\n".encode() + body)
    return connection


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", BODIES)
def test_the_same_key_and_body_get_the_same_bytes_from_one_call_together_or_later(lab, kind, stream):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(Reply(["Hel", "lo"], delay=0.1, pace=0.01))
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: post(gateway, kind, stream=stream, seed=None, user="ann"), range(6)))
    replies.append(post(gateway, kind, stream=stream, seed=None, user="ann"))
    ((status, content, _, rules),) = {
        (each.status_code, each.content, each.headers["content-type"], each.headers["x-gateway-adjusted"])
        for each in replies
    }
    assert (status, b"Hel" in content, rules, len(sim.requests)) == (200, True, "user.ignored", 1)
    assert count(gateway, "replays") == (kind == "stored")
    assert post(gateway, kind, key="two", stream=stream).content != content


@pytest.mark.parametrize("kind", BODIES)
def test_the_same_key_with_another_request_is_refused(lab, kind):
    sim, gateway = lab.site("gigachat-v1")
    post(gateway, kind)
    assert refusal(post(gateway, kind, temperature=0.5)) == CONFLICT
    assert refusal(post(gateway, "unstored" if kind == "chat" else "chat")) == CONFLICT
    assert refusal(post(gateway, kind, key="k" * 256)) == CONFLICT
    assert len(sim.requests) == 1


def test_replicas_share_the_key_of_a_stored_request_until_its_response_is_deleted(site, restart):
    sim, gateway = site
    replicas = [gateway, restart(gateway)]
    sim.script(Reply("Hello", delay=0.2))
    with ThreadPoolExecutor(4) as pool:
        (content,) = set(pool.map(lambda turn: post(replicas[turn % 2]).content, range(4)))
    assert post(restart(gateway)).content == content
    assert refusal(post(restart(gateway), temperature=0.5)) == CONFLICT
    assert len(sim.requests) == 1
    gateway.sdk.responses.delete(json.loads(content)["id"])
    assert post(gateway).content != content


def test_the_claim_of_a_dead_replica_expires(site, restart):
    sim, gateway = site
    post(gateway)
    sql(gateway, "UPDATE replays SET reply = NULL, expires_at = 1")
    assert post(restart(gateway)).status_code == 200
    assert len(sim.requests) == 2


@pytest.mark.parametrize("kind", BODIES)
@pytest.mark.parametrize(("fault", "stream"), [(Fault.overflow(), True), (Fault.cut(), True), (Fault.cut(), False)])
def test_a_failure_is_not_kept(lab, kind, fault, stream):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(fault, "Second")
    assert b'"code":"' in post(gateway, kind, stream=stream).content
    assert b"Second" in post(gateway, kind, stream=stream).content


@pytest.mark.clause("S10")
@pytest.mark.pitfall(31)
@pytest.mark.parametrize("store", [False, True])
def test_the_call_goes_on_until_its_last_waiter_leaves(lab, store):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(Fault.stall())
    first, second = (dial(gateway, stream=True, store=store) for _ in range(2))
    assert first.recv(12) == second.recv(12) == b"HTTP/1.1 200"
    first.close()
    with dial(gateway, stream=True, store=store) as third:
        assert third.recv(12) == b"HTTP/1.1 200"
    assert (sim.in_flight, len(sim.requests)) == (1, 1)
    second.close()
    eventually(lambda: not sim.in_flight and not gateway.pipeline.routes.in_flight())
    assert b"response.completed" in post(gateway, stream=True, store=store).content


def test_a_job_is_started_once_although_its_first_stream_was_cut(lab):
    sim, gateway = lab.site("gigachat-v1")
    cut = threading.Event()
    sim.brain = lambda seen: cut.wait(30) and "Hello"
    with dial(gateway, stream=True, background=True) as first:
        first.recv(12)
    cut.set()
    assert b"response.completed" in post(gateway, stream=True, background=True).content
    assert ended(gateway, sql(gateway, "SELECT id FROM objects")[0][0])["status"] == "completed"
    assert (len(sim.requests), count(gateway, "objects")) == (1, 1)


def test_a_reply_larger_than_the_cache_is_sent_and_not_kept(lab, monkeypatch):
    monkeypatch.setattr(idempotency, "MAX_BYTES", 100)
    sim, gateway = lab.site("gigachat-v1")
    assert [post(gateway, "unstored", "a").status_code for _ in range(2)] == [200, 200]
    assert len(sim.requests) == 2


def test_unstored_replies_are_kept_up_to_a_size_limit(lab, monkeypatch):
    monkeypatch.setattr(idempotency, "MAX_BYTES", 5000)
    sim, gateway = lab.site("gigachat-v1")
    for key, calls in (("a", 1), ("b", 2), ("c", 3), ("c", 3), ("a", 4)):
        post(gateway, "unstored", key)
        assert len(sim.requests) == calls


def test_a_retry_is_served_while_the_first_client_does_not_read(lab):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(Reply(["x" * 10_000] * 1000))
    headers, body = {"idempotency-key": "one"}, json.dumps(gateway.body(stream=True, store=False))
    with gateway.dial(stream=True, store=False, headers=headers) as not_reading:
        assert not_reading.recv(12) == b"HTTP/1.1 200"
        retry = gateway.http.post("/responses", content=body, headers=headers)
    assert (retry.content.count(b"event: response.output_text.delta") > 0, len(sim.requests)) == (True, 1)
    assert retry.content.count(b"x" * 10_000) == 5 * 1000  # The deltas, three `done` events and the final response.


@pytest.mark.parametrize("store", [False, True])
def test_a_stream_larger_than_the_buffer_is_sent_whole_and_not_kept(lab, monkeypatch, store):
    monkeypatch.setattr("gateway.stateful.idempotency.calls.MAX_BYTES", 20_000)
    sim, gateway = lab.site("gigachat-v1")
    words = [f"{number:0999} " for number in range(500)]
    sim.brain = lambda seen: Reply(words)
    for calls in (1, 2):
        assert gateway.stream(store=store, headers={"idempotency-key": "one"}).text == "".join(words)
        assert len(sim.requests) == calls


def test_a_full_buffer_drops_what_every_reader_has_read():
    async def run():
        buffer = ReplyBuffer(2**20, stream=True)
        readers, chunks = [BufferedReply(buffer) for _ in range(2)], [bytes([n]) * 2**16 for n in range(200)]

        async def write():
            for chunk in chunks:
                buffer.add(chunk)
                await buffer.wait_for_readers_and_drop_excess_chunks()
                assert len(buffer.chunks) <= 16
            buffer.end()

        async def read(reader, pauses):
            received = []
            while not reader.finished:
                received += await reader.read()
                for _ in range(pauses):
                    await asyncio.sleep(0)
            return received

        assert await asyncio.gather(write(), *map(read, readers, (0, 50))) == [None, chunks, chunks]

    asyncio.run(run())
