"""`HttpResponse`: a provider's response, as its bytes arrive. httptools parses them, and calls the `on_` methods."""

import asyncio
from typing import TYPE_CHECKING

import httptools

from gateway.core.errors import ErrorCode, GatewayError, protocol_error

if TYPE_CHECKING:
    from gateway.transport.pool import Connection

# Past this many unread bytes, reading pauses until they are taken. It is also the limit on headers and trailers.
MAX_UNREAD = 256 * 1024


class HttpResponse:
    def __init__(self, connection: "Connection", timeout: float) -> None:
        self.status_code = 0  # Until the headers are complete.
        self.headers: dict[str, str] = {}
        self.error: Exception | None = None  # Why the response broke off.
        self._connection: Connection | None = connection  # Until the response ends.
        self._timeout = timeout
        self._chunks: list[bytes] = []
        self._unread = 0
        self._waiter: asyncio.Future[None] | None = None
        self._complete = self._keep_alive = False
        self.on_body = self._chunks.append  # A built-in, so that a chunk of the body runs no Python code.
        self._parser = create_parser(self)

    @property
    def at_eof(self) -> bool:
        return self._complete and not self._chunks

    async def wait_for_headers(self) -> None:
        """If `status_code` is still 0 afterwards, `error` says why."""
        if self._connection and not self.status_code:
            await self._next_event(self._connection)

    async def read_chunk(self) -> bytes:
        while not self._chunks and (connection := self._connection):
            try:
                await self._next_event(connection)
            finally:
                if self._connection:
                    connection.clear_timeout()  # The wait for a slow client is not the provider's silence.
        if not self._chunks and not self._complete:
            raise timeout_error() if isinstance(self.error, TimeoutError) else protocol_error("the connection was cut")
        chunk = b"".join(self._chunks)
        self._chunks.clear()
        if self._unread > MAX_UNREAD and self._connection:
            self._connection.tcp.resume_reading()
        self._unread = 0
        return chunk

    async def close(self) -> None:
        self._end()

    def feed(self, data: bytes) -> None:
        had_headers = self.status_code
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._keep_alive = False
            self.fail(httptools.HttpParserError())
            return
        self._unread += len(data)
        if self._complete:
            self._end()
        elif self._unread > MAX_UNREAD and not self._chunks:
            self.fail(httptools.HttpParserError())
        elif self._connection and (self._chunks or self.status_code != had_headers):
            if self._unread > MAX_UNREAD:
                self._connection.tcp.pause_reading()
            self._connection.clear_timeout()
            self._wake_reader()

    def connection_lost(self, error: Exception) -> None:
        chunked = "chunked" in self.headers.get("transfer-encoding", "").lower()
        # A body with no length of its own ends with the connection.
        self._complete = bool(self.status_code) and not chunked and "content-length" not in self.headers
        self.fail(error)

    def fail(self, error: Exception) -> None:
        self.error = error
        self._end()

    def on_message_begin(self) -> None:
        if self._complete:
            raise httptools.HttpParserError  # Nothing asked for a second response.

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status_code:  # Otherwise it is a trailer.
            self.headers.setdefault(name.decode("latin-1").lower(), value.strip().decode(errors="replace"))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status_code = status
        else:
            self.headers.clear()  # An interim response, such as 100 Continue. The real one follows.

    def on_message_complete(self) -> None:
        if self.status_code:
            self._complete, self._keep_alive = True, self._parser.should_keep_alive()

    def _next_event(self, connection: "Connection") -> "asyncio.Future[None]":
        connection.set_timeout(self._timeout)
        self._waiter = connection.loop.create_future()
        return self._waiter

    def _wake_reader(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _end(self) -> None:
        if connection := self._connection:
            self._connection = None
            del self._parser  # It refers back to this response.
            connection.release(reusable=self._keep_alive)
            self._wake_reader()


def create_parser(listener: object) -> httptools.HttpResponseParser:
    parser = httptools.HttpResponseParser(listener)
    # Real servers make these small mistakes, and none of them makes the end of a response ambiguous.
    parser.set_dangerous_leniencies(
        lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
    )
    return parser


def timeout_error() -> GatewayError:
    message = "The provider sent nothing for longer than the route's timeout. Try again, or raise the timeout."
    return GatewayError(ErrorCode.PROVIDER_TIMEOUT, message)
