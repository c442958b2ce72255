"""A reply's bytes, kept so that they can be sent to any number of requests.

The writer waits for the fastest reader, so a client that does not read also stops the read from the provider. A stream
that outgrows the buffer's limit cannot be replayed: its chunks are dropped once read, and the writer waits for the
slowest reader.
"""

import asyncio

import msgspec

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError
from gateway.core.rules import Rule

_READ_AHEAD_BYTES = 256 * 1024


class ReplyBuffer:
    def __init__(self, limit: int, *, stream: bool) -> None:
        self.stream = stream
        self.chunks: dict[int, bytes] = {}  # By their numbers.
        self.chunk_count = self.size = 0  # These include the dropped chunks.
        self.rules: tuple[Rule, ...] = ()
        self.ended = False
        self.error: GatewayError | None = None
        self._limit = limit
        self._dropped_bytes = 0
        self._bytes_read: dict[int, int] = {}  # By the `id` of each open reader.
        self._changed = asyncio.Event()

    @property
    def can_replay(self) -> bool:
        return len(self.chunks) == self.chunk_count

    def add(self, chunk: bytes) -> None:
        self.chunks[self.chunk_count] = chunk
        self.chunk_count += 1
        self.size += len(chunk)
        self._wake_waiters()

    def end(self, error: GatewayError | None = None) -> None:
        self.ended, self.error = True, error
        self._wake_waiters()

    def set_position(self, reader: object, bytes_read: int) -> None:
        self._bytes_read[id(reader)] = bytes_read
        self._wake_waiters()

    def remove_reader(self, reader: object) -> None:
        self._bytes_read.pop(id(reader), None)
        self._wake_waiters()

    async def wait_for_more(self, count: int) -> None:
        """Wait until the buffer has had more than `count` chunks, or has ended."""
        while self.chunk_count <= count and not self.ended:
            await self._changed.wait()

    async def wait_for_readers_and_drop_excess_chunks(self) -> None:
        while True:
            is_full = self.size > self._limit
            position = (min if is_full else max)(self._bytes_read.values(), default=self.size)
            while is_full and self._dropped_bytes < position:
                self._dropped_bytes += len(self.chunks.pop(self.chunk_count - len(self.chunks)))
            if self.size - position <= _READ_AHEAD_BYTES:
                return
            await self._changed.wait()

    def _wake_waiters(self) -> None:
        self._changed.set()
        self._changed.clear()


class BufferedReply:
    """Reads a `ReplyBuffer` for one request. Its events are already encoded as bytes."""

    def __init__(self, buffer: ReplyBuffer) -> None:
        self.stream = buffer.stream
        self.finished = False
        self._buffer = buffer
        self._chunks_read = self._bytes_read = 0
        buffer.set_position(self, 0)

    async def begin(self, context: RequestContext) -> None:
        """Waits for the first byte, so that an early failure has its real status."""
        buffer = self._buffer
        await buffer.wait_for_more(0)
        context.rules = buffer.rules
        if buffer.error and not buffer.chunk_count:
            raise buffer.error.with_traceback(None)

    def start(self) -> list[bytes]:
        return []

    def heartbeat(self) -> list[bytes]:
        return []  # The buffer already includes heartbeats.

    def encode_sse(self, events: list[bytes]) -> bytes:
        return b"".join(events)

    async def read(self) -> list[bytes]:
        buffer, chunks, until = self._buffer, [], self._bytes_read + _READ_AHEAD_BYTES
        await buffer.wait_for_more(self._chunks_read)
        while self._chunks_read < buffer.chunk_count and self._bytes_read < until:
            chunks.append(chunk := buffer.chunks[self._chunks_read])
            self._chunks_read += 1
            self._bytes_read += len(chunk)
        buffer.set_position(self, self._bytes_read)
        self.finished = buffer.ended and self._chunks_read == buffer.chunk_count
        return chunks

    async def collect(self) -> msgspec.Raw:
        return msgspec.Raw(self._buffer.chunks[0])

    async def close(self) -> None:
        self.finished = True
        self._buffer.remove_reader(self)
