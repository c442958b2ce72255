"""`Reply`: an accepted request, read as its protocol's events."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from gateway.core.context import RequestContext
from gateway.core.delta import Delta, Failure
from gateway.protocols.base import Json, Writer
from gateway.telemetry.log import as_gateway_error


class DeltaSource(Protocol):
    """Where a reply's deltas come from: usually an `UpstreamStream`."""

    @property
    def finished(self) -> bool: ...

    async def read(self) -> list[Delta]: ...

    async def close(self) -> None: ...


class ReplyStream(Protocol):
    """What the server needs to send a reply: a `Reply`, or a reader of one that runs in another task."""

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
        self.source = source

    def start(self) -> list[Json]:
        return self.writer.start()

    async def read(self) -> list[Json]:
        """The events of one read from the provider, which may be none. Call it until `finished`."""
        try:
            events = self.writer.write(await self.source.read())
            self.finished = self.source.finished
        except Exception as exception:
            # Even after a bug in the gateway, the stream must end with its one terminal event.
            self.finished, self.context.error = True, as_gateway_error(exception, self.context)
            events = self.writer.write([Failure(self.context.error)])
        return events

    def heartbeat(self) -> list[Json]:
        return self.writer.heartbeat()

    def encode_sse(self, events: list[Json]) -> bytes:
        return self.writer.encode_sse(events)

    async def collect(self) -> Json | list[Json]:
        """The non-streaming body. No byte has been sent yet, so a failure is raised and gets its own HTTP status."""
        self.start()
        while not self.finished:
            await self.read()
        if self.context.error:
            raise self.context.error
        return self.writer.collect()

    async def close(self) -> None:
        await self.source.close()


async def stream_with_heartbeats(
    reply: ReplyStream, write: Callable[[list[Json]], Awaitable[None]], heartbeat: float
) -> list[Json]:
    """Writes the events of every read except the last, which it returns. During a silence it writes heartbeats."""
    loop = asyncio.get_running_loop()
    lock = asyncio.Lock()  # It is fair, so events are sent in the order in which they were numbered.
    wrote_at = loop.time()
    heartbeats: asyncio.TimerHandle | asyncio.Task[None]

    async def write_in_order(events: list[Json]) -> None:
        nonlocal wrote_at
        await lock.acquire()  # `async with` would be two more coroutines for each frame.
        try:
            await write(events)
        finally:
            lock.release()
        wrote_at = loop.time()

    async def send_heartbeats() -> None:
        # A task of its own, because a timeout on the read would cancel the read.
        while True:
            await asyncio.sleep(wrote_at + heartbeat - loop.time())
            if loop.time() - wrote_at >= heartbeat - 0.001:
                await write_in_order(reply.heartbeat())

    def start_heartbeats() -> None:
        nonlocal heartbeats
        heartbeats = loop.create_task(send_heartbeats())

    # Most replies end before their first heartbeat is due, and a timer costs less than a task.
    heartbeats = loop.call_later(heartbeat, start_heartbeats)
    try:
        events = reply.start()
        while not reply.finished:
            if events:
                await write_in_order(events)
            events = await reply.read()
        async with lock:
            return events
    finally:
        heartbeats.cancel()
