"""A reply's bytes, kept so that they can be sent to any number of requests."""

import asyncio

import msgspec

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError
from gateway.core.rules import Rule


class ReplyBuffer:
    def __init__(self, *, stream: bool) -> None:
        self.stream = stream
        self.chunks: list[bytes] = []
        self.rules: tuple[Rule, ...] = ()
        self.ended = False
        self.error: GatewayError | None = None
        self._changed = asyncio.Event()

    def add(self, chunk: bytes) -> None:
        self.chunks.append(chunk)
        self._changed.set()
        self._changed = asyncio.Event()

    def end(self, error: GatewayError | None = None) -> None:
        self.ended, self.error = True, error
        self._changed.set()

    async def wait_for_more(self, count: int) -> None:
        """Wait until the buffer has more than `count` chunks, or has ended."""
        while len(self.chunks) <= count and not self.ended:
            await self._changed.wait()


class BufferedReply:
    """Reads a `ReplyBuffer` for one request. Its events are already encoded as bytes."""

    def __init__(self, buffer: ReplyBuffer) -> None:
        self.stream = buffer.stream
        self.finished = False
        self._buffer = buffer
        self._chunks_read = 0

    async def begin(self, context: RequestContext) -> None:
        """Waits for the first byte, so that an early failure has its real status."""
        buffer = self._buffer
        await buffer.wait_for_more(0)
        context.rules = buffer.rules
        if buffer.error and not buffer.chunks:
            raise buffer.error.with_traceback(None)

    def start(self) -> list[bytes]:
        return []

    def heartbeat(self) -> list[bytes]:
        return []  # The buffer already includes heartbeats.

    def encode_sse(self, events: list[bytes]) -> bytes:
        return b"".join(events)

    async def read(self) -> list[bytes]:
        await self._buffer.wait_for_more(self._chunks_read)
        chunks = self._buffer.chunks[self._chunks_read :]
        self._chunks_read += len(chunks)
        self.finished = self._buffer.ended
        return chunks

    async def collect(self) -> msgspec.Raw:
        return msgspec.Raw(self._buffer.chunks[0])

    async def close(self) -> None:
        self.finished = True
