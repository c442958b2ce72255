"""A provider on loopback, in a process of its own.

It must never be the bottleneck, so it renders every reply beforehand, down to the HTTP framing, and searches a
request's bytes without parsing them.
"""

import asyncio
import multiprocessing
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from http import HTTPStatus
from typing import cast

import httptools
import uvloop
from msgspec.json import encode

from benchmarks.dialects import DIALECTS, DOCUMENTS, ChatCompletions
from benchmarks.workloads import TAG, WORKLOADS

# The provider follows the subject, which may stream upstream whatever its own client asked for.
WANTS_STREAM = re.compile(rb'"stream":\s*true')
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
BACKLOG = 2048


@contextmanager
def providing() -> Iterator[str]:
    """Run the provider, and give its origin."""
    with socket.create_server(("127.0.0.1", 0), backlog=BACKLOG) as listener:
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(listener,), daemon=True)
        process.start()
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield origin
    finally:
        process.terminate()
        process.join()


def _serve(listener: socket.socket) -> None:
    loop = uvloop.new_event_loop()
    loop.run_until_complete(loop.create_server(Connection, sock=listener, backlog=BACKLOG))
    loop.run_forever()


class Connection(asyncio.Protocol):
    """One HTTP/1.1 connection. The parser calls the `on_` methods."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser = httptools.HttpRequestParser(self)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_begin(self) -> None:
        self._url = b""
        self._body = bytearray()

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        path = self._url.decode().partition("?")[0]
        self._send(*_answer(path, self._body))

    def _send(self, writes: Sequence[bytes], interval: float) -> None:
        if self._transport.is_closing():
            return
        self._transport.write(writes[0])
        if rest := writes[1:]:
            asyncio.get_running_loop().call_later(interval, self._send, rest, interval)


def _answer(path: str, body: bytearray) -> tuple[Sequence[bytes], float]:
    """What to write, and the pause between writes."""
    if path in DOCUMENTS:
        return [_json(HTTPStatus.OK, encode(DOCUMENTS[path]))], 0
    if path not in DIALECTS:
        return [_refusal(HTTPStatus.NOT_FOUND, f"The benchmark's provider has no {path}")], 0

    tag = TAG.search(body)
    workload = WORKLOADS.get(tag[1].decode()) if tag else None
    if workload is None or any(body.count(mark) < count for mark, count in workload.marks.items()):
        return [_refusal(HTTPStatus.BAD_REQUEST, "Part of the request did not reach the provider")], 0
    return _reply(path, workload.name, streamed=bool(WANTS_STREAM.search(body))), workload.interval


@cache
def _reply(path: str, name: str, *, streamed: bool) -> Sequence[bytes]:
    dialect, workload = DIALECTS[path], WORKLOADS[name]
    if not streamed and isinstance(dialect, ChatCompletions):
        return [_json(HTTPStatus.OK, dialect.whole(workload.text))]

    # A frame is an HTTP chunk of its own even in a burst, as it is when a real stream has backed up.
    chunks = [b"%x\r\n%b\r\n" % (len(frame), frame) for frame in dialect.frames(workload.phrases)]
    chunks[0] = STREAM_HEAD + chunks[0]
    chunks[-1] += b"0\r\n\r\n"
    if not workload.interval:
        return [b"".join(chunks)]
    return [*chunks[: workload.frames], b"".join(chunks[workload.frames :])]


def _refusal(status: HTTPStatus, message: str) -> bytes:
    return _json(status, encode({"status": status.value, "message": message}))


def _json(status: HTTPStatus, body: bytes) -> bytes:
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    return b"%b\r\n\r\n%b" % (head.encode(), body)
