"""`/responses` as a WebSocket: a frame is a request, and its events come back one a frame, one response at a time."""

import asyncio
from contextlib import suppress

import msgspec
from starlette import status
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError, client_disconnected, drop_tracebacks
from gateway.pipeline.child_context import child_context, record_outcome
from gateway.pipeline.reply import stream_with_heartbeats
from gateway.protocols.base import Json
from gateway.protocols.responses.decode import decode_frame
from gateway.protocols.responses.wire.request import SocketRequest
from gateway.server.app_state import context_of, pipeline_of, stateful_of
from gateway.stateful.socket_history import SocketHistory

_MAX_WAITING = 64  # Frames behind the one that is being answered.


class WebSocketSession:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._pipeline = pipeline_of(socket)
        self._held = SocketHistory(self._pipeline.settings.max_body)
        self._waiting: asyncio.Queue[bytes] = asyncio.Queue()
        self._waiting_bytes = 0

    async def run(self) -> None:
        await self._socket.accept()
        answering = asyncio.create_task(self._answer_each())
        try:
            await self._listen()
        finally:
            answering.cancel()
            await asyncio.wait([answering])

    async def _listen(self) -> None:
        """It never stops reading, or it would not learn of a close."""
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            frame = message.get("bytes") or (message.get("text") or "").encode()
            if self._waiting.qsize() >= _MAX_WAITING or self._waiting_bytes > self._pipeline.settings.max_body:
                error = GatewayError(
                    ErrorCode.RATE_LIMIT_EXCEEDED, "Too many requests wait on this socket. Send it later."
                )
                with suppress(GatewayError):
                    await self._send([_error_event(error, context_of(self._socket))], None)
            else:
                self._waiting_bytes += len(frame)
                self._waiting.put_nowait(frame)

    async def _answer_each(self) -> None:
        while True:
            frame = await self._waiting.get()
            self._waiting_bytes -= len(frame)
            with suppress(GatewayError):  # The client has gone, which the listener is about to find.
                await self._answer(frame)

    async def _answer(self, frame: bytes) -> None:
        context = child_context(context_of(self._socket))
        lane = previous = None

        async def write(events: list[Json]) -> None:
            if events and events[0]["type"] == "response.created":
                events[0]["headers"] = _headers(context)
            await self._send(events, lane)

        try:
            with record_outcome(context, "WS", "/responses"):
                request = self._pipeline.decode(decode_frame, frame)
                assert isinstance(request.request, SocketRequest)
                lane, previous = request.request.stream_id, request.request.previous_response_id
                reply = await stateful_of(self._socket).run(request, context, self._held)
                try:
                    await write(await stream_with_heartbeats(reply, write, self._pipeline.settings.heartbeat))
                finally:
                    await reply.close()
        except GatewayError as error:
            drop_tracebacks(error)  # It was raised again after the request's end, which gave it a new traceback.
            await self._send([_error_event(error, context)], lane)
            if error.code is ErrorCode.INVALID_API_KEY:
                await self._socket.close(status.WS_1008_POLICY_VIOLATION)
        if context.error:
            self._held.forget(previous)  # As Open Responses asks: after a failure the client starts afresh.

    async def _send(self, events: list[Json], lane: str | None) -> None:
        try:
            for event in events:
                text = msgspec.json.encode(event if lane is None else {**event, "stream_id": lane}).decode()
                await self._socket.send_text(text)
        except (WebSocketDisconnect, RuntimeError):
            raise client_disconnected() from None


def _error_event(error: GatewayError, context: RequestContext) -> Json:
    return {"type": "error", "status": error.status, **error.body(), "headers": _headers(context) | error.headers()}


def _headers(context: RequestContext) -> dict[str, str]:
    """What an HTTP reply would have said in its headers."""
    adjusted = ", ".join([rule.id for rule in context.rules])
    return {"x-request-id": context.id, **({"x-gateway-adjusted": adjusted} if adjusted else {})}


async def connect(socket: WebSocket) -> None:
    await WebSocketSession(socket).run()


ROUTES = [WebSocketRoute("/responses", connect)]
