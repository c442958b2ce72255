"""From a `Reply` to the client: one JSON body, or a stream with one write for each read from the provider."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.protocols.base import Decode, Json
from gateway.reply import Reply
from gateway.server.body import read_body
from gateway.server.hangup import unless_client_leaves
from gateway.server.http import JsonResponse, context_of, pipeline_of

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold the events back.
)


async def relay(request: Request, decode: Decode) -> "Relay":
    """The whole endpoint of a protocol."""
    pipeline = pipeline_of(request)
    body = await read_body(request, pipeline.settings.max_body)
    return Relay(pipeline.serve(decode, body, context_of(request)), pipeline.settings.heartbeat)


class Relay(Response):
    """Its status is not known until the provider has accepted the request, so the work starts when it is sent."""

    def __init__(self, opening: Awaitable[Reply], heartbeat: float) -> None:
        self._opening = opening
        self._heartbeat = heartbeat

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The last write is outside the watch: once a reply is whole, the server reports a disconnect.
        last = await unless_client_leaves(receive, self._all_but_the_last_write(send))
        if isinstance(last, bytes):
            await send({"type": "http.response.body", "body": last})
        else:
            await last(scope, receive, send)

    async def _all_but_the_last_write(self, send: Send) -> bytes | Response:
        reply = await self._opening
        try:
            if not reply.stream:
                return JsonResponse(await reply.fold())
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})

            async def write(events: list[Json]) -> None:
                await send({"type": "http.response.body", "body": reply.writer.frame(events), "more_body": True})

            return reply.writer.frame(await pump(reply, write, self._heartbeat))
        finally:
            await reply.close()


async def pump(reply: Reply, write: Callable[[list[Json]], Awaitable[None]], heartbeat: float) -> list[Json]:
    """Writes the events of every read but the last, and gives those. A silence is filled with heartbeats."""
    loop = asyncio.get_running_loop()
    turn = asyncio.Lock()  # It is fair, so events leave in the order in which they were numbered.
    wrote_at = loop.time()

    async def write_in_turn(events: list[Json]) -> None:
        nonlocal wrote_at
        async with turn:
            await write(events)
        wrote_at = loop.time()

    async def beat() -> None:
        # A task of its own, because a timeout on the read would cancel the read.
        while True:
            await asyncio.sleep(wrote_at + heartbeat - loop.time())
            if loop.time() - wrote_at >= heartbeat - 0.001:
                await write_in_turn(reply.writer.heartbeat())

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
