"""Disconnects clients that stall. All connections are checked once a second, so a request needs no timer.

Until then memory is bounded: uvicorn pauses a writer whose buffer is full, and that pauses reading from the provider.
"""

import asyncio
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, cast

import httptools
import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.core.errors import ErrorCode, GatewayError
from gateway.server.disconnect import CONNECTION_CLOSED
from gateway.telemetry.log import log

MAX_HEADER_BYTES = 256 * 1024
# A client must transfer this much within each timeout. Otherwise a few bytes now and then would keep it connected.
MIN_PROGRESS_BYTES = 16 * 1024

_BYTES_ACKED = slice(120, 128)  # `tcpi_bytes_acked` in Linux's `struct tcp_info`.


class CoalescingWriter:
    """Sends a response's head together with the first piece of its body, which saves a system call and a packet.

    It never waits for the body. If none is written at once, the head leaves when the event loop next runs.
    """

    __slots__ = ("_head", "_is_first_write", "_loop", "_transport", "is_closing")

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._head = b""
        self._is_first_write = True
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._is_first_write:
            self._head, self._is_first_write = data, False
            self._loop.call_soon(self._flush_head)
        elif self._head:
            head, self._head = self._head, b""
            self._transport.writelines((head, data))
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush_head()
        self._transport.close()

    def _flush_head(self) -> None:
        head, self._head = self._head, b""
        if head and not self._transport.is_closing():
            self._transport.write(head)


class Connection(HttpToolsProtocol):
    bytes_received = 0
    _header_bytes = 0  # Consecutive bytes outside a body. httptools itself does not limit headers or trailers.

    @property
    def reading_headers(self) -> bool:
        # uvicorn creates `scope` at a request's first byte, and `cycle` at the end of its headers.
        return self.cycle is None or self.cycle.scope is not self.scope

    @property
    def request_incomplete(self) -> bool:
        return not self.flow.read_paused and (self.reading_headers or self.cycle.more_body)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._closed = self.loop.create_future()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        self.bytes_received += len(data)
        self._unset_keepalive_if_required()
        while data and not self.transport.is_closing():
            # The parser gets no more than the limit allows, so the result does not depend on how the bytes arrive.
            if not (allowed := MAX_HEADER_BYTES - self._header_bytes):
                self.reject(431, f"The request's headers are larger than {MAX_HEADER_BYTES // 1024} KB.")
                return
            part, data = data[:allowed], data[allowed:]
            self._header_bytes += len(part)
            data = self._feed_parser(part) + data

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        if not self._should_ignore_upgrade():
            super().on_headers_complete()
        if not self.reading_headers:  # A WebSocket upgrade gets no cycle.
            self.cycle.transport = cast(asyncio.Transport, CoalescingWriter(self.transport, self.loop))
            self.scope[CONNECTION_CLOSED] = self._closed  # type: ignore[literal-required]

    def on_message_complete(self) -> None:
        if not self._should_ignore_upgrade():
            super().on_message_complete()
        if self.flow.read_paused and not self.pipeline:
            self.flow.resume_reading()  # A large body paused it, and a disconnect is noticed only while reading.

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def reject(self, status: int, message: str) -> None:
        if self.scope is not None and (self.reading_headers or not self.cycle.response_started):
            body = msgspec.json.encode(GatewayError(ErrorCode.INVALID_REQUEST, message, status=status).body())
            head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: application/json\r\n"
            self.transport.write(f"{head}content-length: {len(body)}\r\nconnection: close\r\n\r\n".encode() + body)
            log.warning("A client was disconnected. %s", message)
        self.transport.close()

    def _feed_parser(self, data: bytes) -> bytes:
        """Returns the bytes that must be parsed again."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP.")
        except httptools.HttpParserUpgrade as upgrade:
            if self._should_ignore_upgrade():
                return self._reset_parser_and_rebuild_head_without_upgrade() + data[upgrade.args[0] :]
            if self._should_upgrade():
                self.handle_websocket_upgrade()
                del self.parser  # It refers back to this object, which now gets no `connection_lost`.
        return b""

    def _should_ignore_upgrade(self) -> bool:
        """Java's HTTP client offers HTTP/2 with `Upgrade: h2c`. A server may ignore that, and answer in HTTP/1.1."""
        return self.parser.should_upgrade() and not self._should_upgrade() and self.parser.get_method() != b"CONNECT"

    def _reset_parser_and_rebuild_head_without_upgrade(self) -> bytes:
        """httptools skips the body of any request with `Upgrade`. So a new parser gets the headers without it."""
        first_line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
        return b"\r\n".join((first_line, *headers, b"\r\n"))


class StalledClientMonitor:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        # For each connection that the gateway waits for: the byte count and the time of its last progress.
        # A reader also has the peak size of its write buffer since then.
        self._readers: dict[object, tuple[int, float, int]] = {}
        self._senders: dict[object, tuple[int, float]] = {}

    def check(self, connections: Iterable[Any], now: float) -> None:
        readers, self._readers = self._readers, {}
        senders, self._senders = self._senders, {}
        for connection in list(connections):
            if unread := connection.transport.get_write_buffer_size():
                delivered = _bytes_delivered(connection.transport)
                last_count, since, peak = readers.get(connection, (delivered, now, unread))
                if max(delivered - last_count, peak - unread) >= MIN_PROGRESS_BYTES:
                    last_count, since, peak = delivered, now, unread
                self._readers[connection] = last_count, since, max(peak, unread)
                if now - since >= self._timeout:
                    log.warning("A client was disconnected. It stopped reading its reply for %g s.", self._timeout)
                    connection.transport.abort()
            elif (
                isinstance(connection, Connection)
                and connection.request_incomplete
                and not connection.transport.is_closing()
            ):
                request = (connection, id(connection.scope))
                last_count, since = senders.get(request, (connection.bytes_received, now))
                if connection.bytes_received >= last_count + MIN_PROGRESS_BYTES:
                    last_count, since = connection.bytes_received, now
                self._senders[request] = last_count, since
                if now - since >= self._timeout:
                    connection.reject(
                        408, f"The request stalled for {self._timeout:g} s before it was complete. Send it again."
                    )


def _bytes_delivered(transport: asyncio.Transport) -> int:
    """How many bytes the client has acknowledged. It is 0 where the system does not tell.

    Our own write buffer shows progress late or never. The kernel holds megabytes more, and the buffer is refilled.
    """
    if sys.platform == "linux" and (connection := transport.get_extra_info("socket")):
        with suppress(OSError):
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_ACKED.stop)
            return int.from_bytes(info[_BYTES_ACKED], sys.byteorder)
    return 0


def websocket_protocol(**options: Any) -> asyncio.Protocol:
    """Create uvicorn's WebSocket protocol. Its library is slow to import and seldom needed, so it loads here."""
    from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

    return WebSocketsSansIOProtocol(**options)
