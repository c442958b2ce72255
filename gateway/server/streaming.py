"""Sends a reply to the client: one JSON body, or a stream with one write for each read from the provider."""

from collections.abc import Awaitable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.pipeline.reply import ReplyStream, stream_with_heartbeats
from gateway.protocols.base import Json
from gateway.server.disconnect import cancel_on_disconnect
from gateway.server.json_response import JsonResponse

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
        # The last write is not watched, because the server reports a disconnect as soon as a reply is complete.
        last = await cancel_on_disconnect(receive, self._send_all_but_last_write(send))
        if isinstance(last, bytes):
            await send({"type": "http.response.body", "body": last})
        else:
            await last(scope, receive, send)

    async def _send_all_but_last_write(self, send: Send) -> bytes | Response:
        reply = await self._pending_reply
        try:
            if not reply.stream:
                return JsonResponse(await reply.collect())
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})

            def write(events: list[Json]) -> Awaitable[None]:
                return send({"type": "http.response.body", "body": reply.encode_sse(events), "more_body": True})

            return reply.encode_sse(await stream_with_heartbeats(reply, write, self._heartbeat))
        finally:
            await reply.close()
