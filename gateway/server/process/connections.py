"""Dropping clients that stall. Connections are looked over once a second, so a request needs no timer.

Memory is bounded meanwhile: uvicorn stops a writer whose buffer is full, and that stops the read from the provider.
"""

import asyncio
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.core.errors import ErrorCode, GatewayError
from gateway.telemetry.log import log

MAX_HEAD = 256 * 1024
LEAST_PROGRESS = 16 * 1024  # In one timeout. Any progress at all would let a trickle stay for ever.


class Connection(HttpToolsProtocol):
    received = 0
    _framing = 0  # Bytes in a row that were no body: httptools would collect headers and trailers without end.

    @property
    def in_head(self) -> bool:
        # A scope is made by a request's first byte, and a cycle by the end of its headers.
        return self.cycle is None or self.cycle.scope is not self.scope

    @property
    def request_incomplete(self) -> bool:
        return not self.flow.read_paused and (self.in_head or self.cycle.more_body)

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        self._framing += len(data)
        super().data_received(data)
        if self._framing > MAX_HEAD and not self.transport.is_closing():
            self.refuse(431, f"The request's headers are larger than {MAX_HEAD // 1024} KB.")

    def on_headers_complete(self) -> None:
        self._framing = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._framing = 0
        super().on_body(body)

    def refuse(self, status: int, message: str) -> None:
        if self.scope is not None and (self.in_head or not self.cycle.response_started):
            body = msgspec.json.encode(GatewayError(ErrorCode.INVALID_REQUEST, message, status=status).body())
            head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: application/json\r\n"
            self.transport.write(f"{head}content-length: {len(body)}\r\nconnection: close\r\n\r\n".encode() + body)
            log.warning("A client was dropped. %s", message)
        self.transport.close()


class StalledClientMonitor:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        # For each connection that is being waited for: where it stood at its last progress, and when that was.
        self._readers: dict[object, tuple[int, float]] = {}
        self._senders: dict[object, tuple[int, float]] = {}

    def check(self, connections: Iterable[Any], now: float) -> None:
        readers, self._readers = self._readers, {}
        senders, self._senders = self._senders, {}
        for connection in list(connections):
            if unread := connection.transport.get_write_buffer_size():
                peak, since = readers.get(connection, (unread, now))
                if unread <= peak - LEAST_PROGRESS:
                    peak, since = unread, now
                self._readers[connection] = max(peak, unread), since
                if now - since >= self._timeout:
                    log.warning("A client was dropped. It had stopped reading its reply for %g s.", self._timeout)
                    connection.transport.abort()
            elif (
                isinstance(connection, Connection)
                and connection.request_incomplete
                and not connection.transport.is_closing()
            ):
                request = (connection, id(connection.scope))
                mark, since = senders.get(request, (connection.received, now))
                if connection.received >= mark + LEAST_PROGRESS:
                    mark, since = connection.received, now
                self._senders[request] = mark, since
                if now - since >= self._timeout:
                    connection.refuse(
                        408, f"The request stalled for {self._timeout:g} s before its end. Send it again."
                    )


def websocket_protocol(**options: Any) -> asyncio.Protocol:
    """Stands in for uvicorn's class, whose library is slow to import and seldom needed."""
    from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

    return WebSocketsSansIOProtocol(**options)
