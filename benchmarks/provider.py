"""A provider on loopback, in a process of its own.

It must never be the bottleneck, so it renders every reply beforehand, down to the HTTP framing, and searches a
request's bytes without parsing them.
"""

import asyncio
import multiprocessing
import re
import socket
import ssl
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import ClassVar, cast

import httptools
import trustme
import uvloop
from msgspec import Struct
from msgspec.json import decode, encode

from benchmarks.dialects import DIALECTS, DOCUMENTS, ChatCompletions
from benchmarks.network import relay
from benchmarks.workloads import TAG, WORKLOADS

# The provider follows the subject, which may stream upstream whatever its own client asked for.
WANTS_STREAM = re.compile(rb'"stream":\s*true')
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
BACKLOG = 2048
COUNTS_PATH = "/counts"


class Counts(Struct, frozen=True):
    connections: int
    """Connections that carried a request."""
    handshakes: int
    """TLS connections that were opened."""


@dataclass(frozen=True)
class Provider:
    origin: str
    remote_origin: str
    """The same provider over TLS, with a delay on the way."""
    ca_file: Path

    def take_counts(self) -> Counts:
        """The counts since the last call."""
        with closing(HTTPConnection(self.origin.removeprefix("http://"), timeout=30)) as connection:
            connection.request("GET", COUNTS_PATH)
            return decode(connection.getresponse().read(), type=Counts)


@contextmanager
def providing() -> Iterator[Provider]:
    with tempfile.TemporaryDirectory() as folder:
        authority, ca_file, own_file = trustme.CA(), Path(folder, "ca.pem"), Path(folder, "provider.pem")
        authority.cert_pem.write_to_path(str(ca_file))
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(str(own_file))
        with _listener() as near, _listener() as far:
            context = multiprocessing.get_context("spawn")
            process = context.Process(target=_serve, args=(near, far, own_file), daemon=True)
            process.start()
            near_port, far_port = near.getsockname()[1], far.getsockname()[1]
        try:
            yield Provider(f"http://127.0.0.1:{near_port}", f"https://127.0.0.1:{far_port}", ca_file)
        finally:
            process.terminate()
            process.join()


def _listener() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)


def _serve(near: socket.socket, far: socket.socket, certificate: Path) -> None:
    async def serve() -> None:
        loop, tls = asyncio.get_running_loop(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate)
        secure = await loop.create_server(Connection, sock=_listener(), backlog=BACKLOG, ssl=tls)
        await asyncio.start_server(partial(relay, secure.sockets[0].getsockname()[1]), sock=far, backlog=BACKLOG)
        await (await loop.create_server(Connection, sock=near, backlog=BACKLOG)).serve_forever()

    uvloop.run(serve())


class Connection(asyncio.Protocol):
    """One HTTP/1.1 connection. The parser calls the `on_` methods."""

    _used: ClassVar[set["Connection"]] = set()
    _handshakes = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser = httptools.HttpRequestParser(self)
        Connection._handshakes += transport.get_extra_info("ssl_object") is not None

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
        if path == COUNTS_PATH:
            self._transport.write(_json(HTTPStatus.OK, encode(Counts(len(self._used), self._handshakes))))
            Connection._used, Connection._handshakes = set(), 0
        else:
            self._used.add(self)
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
