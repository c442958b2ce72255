"""Sends a reply to the client: one JSON body, or a stream with one write for each read from the provider."""

from collections.abc import Awaitable

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.pipeline.reply import ReplyStream, stream_with_heartbeats
from gateway.protocols.base import Json
from gateway.server.disconnect import CancelOnDisconnect

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Otherwise nginx buffers the events.
)


class ReplyResponse(Response):
    """The HTTP status is unknown until the provider has accepted the request, so this response awaits that."""

    def __init__(self, pending_reply: Awaitable[ReplyStream], heartbeat: float) -> None:
        self._pending_reply = pending_reply
        self._heartbeat = heartbeat

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The last write is not cancelled, because the reply is complete by then.
        with CancelOnDisconnect(scope):
            reply = await self._pending_reply
            try:
                last = await (self._stream(reply, send) if reply.stream else self._collect(reply, send))
            finally:
                await reply.close()
        await send({"type": "http.response.body", "body": last})

    async def _collect(self, reply: ReplyStream, send: Send) -> bytes:
        body = msgspec.json.encode(await reply.collect())
        headers = ((b"content-length", b"%d" % len(body)), (b"content-type", b"application/json"))
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return body

    async def _stream(self, reply: ReplyStream, send: Send) -> bytes:
        """Returns the last write."""
        await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})

        def write(events: list[Json]) -> Awaitable[None]:
            return send({"type": "http.response.body", "body": reply.encode_sse(events), "more_body": True})

        return reply.encode_sse(await stream_with_heartbeats(reply, write, self._heartbeat))
