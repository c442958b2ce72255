"""Records what a client sends and receives. It is present only while capture is on."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.core.recording import StartRecording, recording_into
from gateway.server.protocols import PROTOCOLS

_SCOPES_OF_MODELS = frozenset({*(protocol.scope for protocol in PROTOCOLS), "embeddings"})


class CaptureMiddleware:
    def __init__(self, app: ASGIApp, start_recording: StartRecording) -> None:
        self._app = app
        self._start_recording = start_recording

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":  # A WebSocket records each of its turns itself.
            await self._app(scope, receive, send)
            return
        query = scope["query_string"].decode("latin-1")
        recording = self._start_recording("POST", scope["path"], query, Headers(scope=scope))

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                recording.reply.status, recording.reply.headers = message["status"], Headers(raw=message["headers"])
            else:
                recording.reply.chunks.append(message.get("body", b""))
            await send(message)

        with recording_into(recording):
            await self._app(scope, receive, record_and_send)
            endpoint = scope["gateway_endpoint"]
            if endpoint and endpoint.key_scope in _SCOPES_OF_MODELS:
                recording.contexts.insert(0, scope["context"])
