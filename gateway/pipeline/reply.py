"""`Reply`: an accepted request, read as its protocol's events."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from gateway.core.context import RequestContext
from gateway.core.delta import Delta, Failure
from gateway.core.errors import internal_error
from gateway.protocols.base import Json, Writer
from gateway.telemetry.log import log_fault


class DeltaSource(Protocol):
    """Where a reply's deltas come from: as a rule, an `Exchange`."""

    @property
    def finished(self) -> bool: ...

    async def read(self) -> list[Delta]: ...

    async def close(self) -> None: ...


class ReplyStream(Protocol):
    """All that the server needs of a reply: a `Reply`, or the echo of one that runs elsewhere."""

    stream: bool
    finished: bool

    def start(self) -> list[Any]: ...

    async def read(self) -> list[Any]: ...

    def heartbeat(self) -> list[Any]: ...

    def encode_sse(self, events: list[Any]) -> bytes: ...

    async def collect(self) -> object: ...

    async def close(self) -> None: ...


class Reply:
    def __init__(self, source: DeltaSource, writer: Writer, context: RequestContext, *, stream: bool) -> None:
        self.writer = writer
        self.context = context
        self.stream = stream
        self.finished = False
        self._source = source

    def start(self) -> list[Json]:
        return self.writer.start()

    async def read(self) -> list[Json]:
        """The events of one read from the provider, which may be none. Call it until `finished`."""
        try:
            events = self.writer.write(await self._source.read())
            self.finished = self._source.finished
        except Exception as fault:
            # A fault of ours, too, ends the stream with its one terminal event.
            log_fault(self.context, fault)
            self.finished, self.context.error = True, internal_error()
            events = self.writer.write([Failure(self.context.error)])
        return events

    def heartbeat(self) -> list[Json]:
        return self.writer.heartbeat()

    def encode_sse(self, events: list[Json]) -> bytes:
        return self.writer.encode_sse(events)

    async def collect(self) -> Json:
        """The plain reply. No byte has left yet, so a failure is raised and gets a real status."""
        self.start()
        while not self.finished:
            await self.read()
        if self.context.error:
            raise self.context.error
        return self.writer.collect()

    async def close(self) -> None:
        await self._source.close()


async def stream_with_heartbeats(
    reply: ReplyStream, write: Callable[[list[Json]], Awaitable[None]], heartbeat: float
) -> list[Json]:
    """Writes the events of every read but the last, and gives those. A silence is filled with heartbeats."""
    loop = asyncio.get_running_loop()
    turn = asyncio.Lock()  # It is fair, so events leave in the order in which they were numbered.
    wrote_at = loop.time()

    async def write_in_turn(events: list[Json]) -> None:
        nonlocal wrote_at
        await turn.acquire()  # `async with` would be two more coroutines for each frame.
        try:
            await write(events)
        finally:
            turn.release()
        wrote_at = loop.time()

    async def beat() -> None:
        # A task of its own, because a timeout on the read would cancel the read.
        while True:
            await asyncio.sleep(wrote_at + heartbeat - loop.time())
            if loop.time() - wrote_at >= heartbeat - 0.001:
                await write_in_turn(reply.heartbeat())

    beater = loop.create_task(beat())
    try:
        events = reply.start()
        while not reply.finished:
            if events:
                await write_in_turn(events)
            events = await reply.read()
        async with turn:
            return events
    finally:
        beater.cancel()
