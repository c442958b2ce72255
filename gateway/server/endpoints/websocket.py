"""`/responses` as a WebSocket: each frame is a request. They are answered in order, with one event in each frame."""

import asyncio
from contextlib import AbstractContextManager, nullcontext, suppress

import msgspec
from starlette import status
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError, client_disconnected_error, drop_tracebacks
from gateway.core.recording import WEBSOCKET, current_recording, recording_into
from gateway.pipeline.child_context import child_context, finish_request_on_exit
from gateway.pipeline.reply import stream_with_heartbeats
from gateway.protocols.base import Json
from gateway.protocols.responses.decode import decode_websocket_frame
from gateway.protocols.responses.wire.request import SocketRequest
from gateway.server.reply_headers import reply_headers
from gateway.server.services import context_of, services_of
from gateway.stateful.socket_history import SocketHistory
from gateway.stateful.steering import Steering, is_steer

MAX_WAITING = 64  # Frames that wait while one is being answered.
_SMALL_FRAME = 1024 * 1024


class WebSocketSession:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._services = services_of(socket)
        self._history = SocketHistory(self._services.settings.max_body)
        self._steering = Steering(self._services.settings.max_body, self._services.settings.ignored_fields)
        self._waiting: asyncio.Queue[bytes] = asyncio.Queue()
        self._waiting_bytes = 0

    async def run(self) -> None:
        await self._socket.accept()
        answering = asyncio.create_task(self._answer_queued_frames())
        try:
            await self._receive_frames()
        finally:
            answering.cancel()
            await asyncio.wait([answering])

    async def _receive_frames(self) -> None:
        """Reads without pause, so that it notices when the client closes the socket."""
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            frame = message.get("bytes") or (message.get("text") or "").encode()
            if is_steer(frame):
                with suppress(GatewayError):
                    await self._send_events([self._steering.submit(frame)], self._steering.stream_id)
            elif self._waiting.qsize() >= MAX_WAITING or self._waiting_bytes > self._services.settings.max_body:
                error = GatewayError(
                    ErrorCode.RATE_LIMIT_EXCEEDED,
                    "Too many requests are waiting on this WebSocket. Wait for a response to end, then try again.",
                )
                with suppress(GatewayError):
                    await self._send_events([_error_event(error, context_of(self._socket))], None)
            else:
                self._waiting_bytes += len(frame)
                self._waiting.put_nowait(frame)

    async def _answer_queued_frames(self) -> None:
        while True:
            frame = await self._waiting.get()
            self._waiting_bytes -= len(frame)
            # A `GatewayError` here means that the client has disconnected, and `_receive_frames` will notice.
            with suppress(GatewayError):
                await self._answer_frame_and_follow_ups(frame)

    async def _answer_frame_and_follow_ups(self, frame: bytes | None) -> None:
        while frame is not None:
            frame = self._steering.with_queued_input(frame)
            with self._capture_if_enabled(frame):
                await self._answer_frame(frame)
            events, frame = self._steering.finish(frame)
            await self._send_events(events, self._steering.stream_id)

    def _capture_if_enabled(self, frame: bytes) -> AbstractContextManager[None]:
        if (start_recording := self._services.start_recording) is None:
            return nullcontext()
        # The path has lost its prefix, which selects GigaChat's API.
        prefix = f"/{api_mode}" if (api_mode := context_of(self._socket).api_mode) else ""
        recording = start_recording(WEBSOCKET, f"{prefix}/responses", "", self._socket.headers)
        recording.request.chunks = [frame]
        return recording_into(recording)

    async def _answer_frame(self, frame: bytes) -> None:
        context = child_context(context_of(self._socket))
        context.body_size = len(frame)
        stream_id = previous = None

        async def write(events: list[Json]) -> None:
            if events and events[0]["type"] == "response.created":
                events[0]["headers"] = reply_headers(context)
            await self._send_events(events, stream_id)

        try:
            with finish_request_on_exit(context, "WS", "/responses"):
                if len(frame) > _SMALL_FRAME:  # A small frame is decoded first, so that the error has its stream_id.
                    context.caller.reject_if_over_limit()
                request = await context.run_on_thread_if_large(
                    decode_websocket_frame, frame, self._services.settings.ignored_fields
                )
                assert isinstance(request.request, SocketRequest)
                stream_id, previous = request.request.stream_id, request.request.previous_response_id
                reply = await self._services.responses.run(request, context, self._history)
                self._steering.start(request.request)
                try:
                    await write(await stream_with_heartbeats(reply, write, self._services.settings.heartbeat))
                finally:
                    await reply.close()
        except GatewayError as error:
            drop_tracebacks(error)  # It was raised again after the request's end, which gave it a new traceback.
            await self._send_events([_error_event(error, context)], stream_id)
            if error.code is ErrorCode.INVALID_API_KEY:
                await self._socket.close(status.WS_1008_POLICY_VIOLATION)
        if context.error:
            self._history.forget(previous)  # Open Responses requires a new chain after a failure.

    async def _send_events(self, events: list[Json], stream_id: str | None) -> None:
        try:
            for event in map(self._steering.with_sequence_number, events):
                text = msgspec.json.encode(event if stream_id is None else {**event, "stream_id": stream_id}).decode()
                if recording := current_recording.get():
                    recording.reply.chunks.append(text.encode())
                await self._socket.send_text(text)
        except (WebSocketDisconnect, RuntimeError):
            raise client_disconnected_error() from None


def _error_event(error: GatewayError, context: RequestContext) -> Json:
    return {
        "type": "error",
        "status": error.status,
        **error.body(),
        "headers": reply_headers(context) | error.headers(),
    }


async def connect(socket: WebSocket) -> None:
    await WebSocketSession(socket).run()


ROUTES = [WebSocketRoute("/responses", connect)]
