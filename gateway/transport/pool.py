"""The open HTTP/1.1 connections to one origin. Each carries one request at a time."""

import asyncio
import contextvars
import math
from time import monotonic

from gateway.transport.connector import Connector
from gateway.transport.response import HttpResponse

# An agent often pauses for a minute while a tool runs. NAT gateways silently drop a connection after about four.
IDLE_SECONDS = 90.0
_SMALL_BODY = 16 * 1024  # It is cheaper to copy such a body behind its head than to write the two apart.


class Connection(asyncio.Protocol):
    transport: asyncio.Transport
    # Flow control belongs below TLS. If the connection closes while TLS is paused, uvloop drops what it has not yet
    # decrypted. TLS also does not count the unsent bytes that it has already encrypted.
    tcp: asyncio.Transport

    def __init__(self, pool: "ConnectionPool") -> None:
        self.loop = asyncio.get_running_loop()
        self.is_reused = False
        self._pool = pool
        self._response: HttpResponse | None = None
        # One timer serves every wait, and is moved only when it fires. A new one for a frame costs more than the frame.
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = self._deadline = math.inf

    def send(self, head: bytes, body: bytes, timeout: float) -> HttpResponse:
        self._response = response = HttpResponse(self, timeout)
        if self.transport.is_closing():
            response.fail(ConnectionError())
        elif len(body) <= _SMALL_BODY:
            self.transport.write(head + body)
        else:
            self.transport.writelines((head, body))
        return response

    def release(self, *, reusable: bool) -> None:
        """The response has ended."""
        self._response = None
        # Unsent bytes mean that the provider answered before it had read the request.
        if reusable and not self.transport.is_closing() and not self.tcp.get_write_buffer_size():
            self.is_reused = True
            self.set_timeout(IDLE_SECONDS)
            self._pool.idle[self] = None
            self.tcp.resume_reading()
        else:
            self.abort()

    def abort(self) -> None:
        """A normal close would wait for a host that no longer reads."""
        if self._response:
            self._response.fail(ConnectionError())
        self._pool.idle.pop(self, None)
        self._pool.open.discard(self)
        if self._timer:
            self._timer.cancel()
        self.transport.abort()

    def set_timeout(self, seconds: float) -> None:
        """After this time the response fails or, if there is none, the connection closes."""
        self._deadline = monotonic() + seconds
        if self._deadline < self._timer_due:
            self._start_timer(seconds)

    def clear_timeout(self) -> None:
        self._deadline = math.inf

    def data_received(self, data: bytes) -> None:
        if self._response:
            self._response.feed(data)
        elif self in self._pool.open:
            self.abort()  # These bytes must never be taken for the response to the next request.

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._response:
            # The system's own timeout means that the connection is dead, not that the provider is slow.
            self._response.connection_lost(ConnectionError() if exc is None or isinstance(exc, TimeoutError) else exc)
        elif self in self._pool.open:
            self.abort()

    def _start_timer(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_due = self._deadline
        # It outlives the request, and must not keep that request's context variables.
        self._timer = self.loop.call_later(seconds, self._on_timer, context=contextvars.Context())

    def _on_timer(self) -> None:
        self._timer, self._timer_due = None, math.inf
        if (remaining := self._deadline - monotonic()) > 0:
            if remaining < math.inf:
                self._start_timer(remaining)
        elif self._response:
            self._response.fail(TimeoutError())
        else:
            self.abort()


class ConnectionPool:
    def __init__(self, connector: Connector) -> None:
        self.open: set[Connection] = set()
        self.idle: dict[Connection, None] = {}  # In the order of their last use.
        self._connector = connector

    def take_idle(self) -> Connection | None:
        """The one that was used last, because it is the least likely to have been closed by the other side."""
        return self.idle.popitem()[0] if self.idle else None

    async def connect(self) -> Connection:
        connection = Connection(self)
        connection.transport, connection.tcp = await self._connector.connect(connection)
        self.open.add(connection)
        return connection

    def close_idle_connections(self) -> None:
        for connection in list(self.idle):
            connection.abort()

    def close(self) -> None:
        self._connector.close()
        for connection in list(self.open):
            connection.abort()
