"""From a `Reply` to the client: one JSON body, or a stream with one write for each read from the provider."""

from collections.abc import Awaitable

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.pipeline.reply import ReplyStream, stream_with_heartbeats
from gateway.protocols.base import Decode, Json
from gateway.server.app_state import context_of, pipeline_of, stateful_of
from gateway.server.body import read_body
from gateway.server.disconnect import cancel_on_disconnect
from gateway.server.json_response import JsonResponse

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold the events back.
)


async def relay(request: Request, decode: Decode) -> "ReplyResponse":
    """The whole endpoint of a protocol."""
    settings = pipeline_of(request).settings
    body = await read_body(request, settings.max_body)
    route, key = request.scope["route"].path, request.headers.get("idempotency-key")
    return ReplyResponse(stateful_of(request).serve(decode, body, context_of(request), route, key), settings.heartbeat)


class ReplyResponse(Response):
    """Its status is not known until the provider has accepted the request, so the work starts when it is sent."""

    def __init__(self, opening: Awaitable[ReplyStream], heartbeat: float) -> None:
        self._opening = opening
        self._heartbeat = heartbeat

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The last write is outside the watch: once a reply is whole, the server reports a disconnect.
        last = await cancel_on_disconnect(receive, self._all_but_the_last_write(send))
        if isinstance(last, bytes):
            await send({"type": "http.response.body", "body": last})
        else:
            await last(scope, receive, send)

    async def _all_but_the_last_write(self, send: Send) -> bytes | Response:
        reply = await self._opening
        try:
            if not reply.stream:
                return JsonResponse(await reply.collect())
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})

            def write(events: list[Json]) -> Awaitable[None]:
                return send({"type": "http.response.body", "body": reply.encode_sse(events), "more_body": True})

            return reply.encode_sse(await stream_with_heartbeats(reply, write, self._heartbeat))
        finally:
            await reply.close()
