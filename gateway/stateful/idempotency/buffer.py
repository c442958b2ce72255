"""A reply as the bytes that were sent, which any number of requests can be sent again."""

import asyncio

import msgspec

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError
from gateway.core.rules import Rule


class ReplyBuffer:
    def __init__(self, *, stream: bool) -> None:
        self.stream = stream
        self.pieces: list[bytes] = []
        self.rules: tuple[Rule, ...] = ()
        self.ended = False
        self.error: GatewayError | None = None
        self._changed = asyncio.Event()

    def add(self, piece: bytes) -> None:
        self.pieces.append(piece)
        self._changed.set()
        self._changed = asyncio.Event()

    def end(self, error: GatewayError | None = None) -> None:
        self.ended, self.error = True, error
        self._changed.set()

    async def beyond(self, count: int) -> None:
        """Waits until it has more pieces than that, or has ended."""
        while len(self.pieces) <= count and not self.ended:
            await self._changed.wait()


class BufferedReply:
    """One request's reading of a recording. Its events are bytes."""

    def __init__(self, recording: ReplyBuffer) -> None:
        self.stream = recording.stream
        self.finished = False
        self._recording = recording
        self._played = 0

    async def begin(self, context: RequestContext) -> None:
        """Waits for the first byte, so that an early failure has its real status."""
        recording = self._recording
        await recording.beyond(0)
        context.rules = recording.rules
        if recording.error and not recording.pieces:
            raise recording.error.with_traceback(None)

    def start(self) -> list[bytes]:
        return []

    def heartbeat(self) -> list[bytes]:
        return []  # The call's own are in the recording.

    def encode_sse(self, events: list[bytes]) -> bytes:
        return b"".join(events)

    async def read(self) -> list[bytes]:
        await self._recording.beyond(self._played)
        pieces = self._recording.pieces[self._played :]
        self._played += len(pieces)
        self.finished = self._recording.ended
        return pieces

    async def collect(self) -> msgspec.Raw:
        return msgspec.Raw(self._recording.pieces[0])

    async def close(self) -> None:
        self.finished = True
