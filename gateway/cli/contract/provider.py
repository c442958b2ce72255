"""A provider with a few fixed replies. It speaks Chat Completions and GigaChat's v1 API, which differ only in calls."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import Enum, auto

from aiohttp import web

from gateway.cli.contract.judge import Json

TEXT_PIECES = ("Hello ", "from the script.")
TOOL_NAME, ARGUMENTS = "get_weather", {"city": "Paris"}
INPUT_TOKENS, OUTPUT_TOKENS = 1237, 59
ERROR_TEXT = "provider-text-4d81c6"
REDIRECT_PATH = "/redirected/chat/completions"

_END = b"data: [DONE]\n\n"


class ReplyScenario(Enum):
    TEXT = auto()
    CALL = auto()
    NO_USAGE = auto()
    OUTPUT_LIMIT = auto()
    CUT = auto()
    CUT_CALL = auto()
    MALFORMED = auto()
    DATA_AFTER_END = auto()
    NEVER_ENDS = auto()
    REDIRECT = auto()
    STATUS_400 = auto()
    STATUS_429 = auto()
    STATUS_500 = auto()


_STATUSES = {ReplyScenario.STATUS_400: 400, ReplyScenario.STATUS_429: 429, ReplyScenario.STATUS_500: 500}


@dataclass
class ProviderRequest:
    path: str
    headers: dict[str, str]  # The names are in lower case.
    model: object


@dataclass
class ScenarioState:
    """The reply to give during one request to the server, and what the provider saw meanwhile."""

    script: ReplyScenario
    requests: list[ProviderRequest] = field(default_factory=list)
    waiting: asyncio.Event = field(default_factory=asyncio.Event)  # A reply that never ends has started.
    disconnected: asyncio.Event = field(default_factory=asyncio.Event)


class ScriptedProvider:
    def __init__(self, alias: str) -> None:
        self.scene = ScenarioState(ReplyScenario.TEXT)
        self._listed = dict.fromkeys((alias, alias.split("/", 1)[-1]))
        # The server's name for the model is not known in advance, so the first request decides it.
        self.model: object = None

    @asynccontextmanager
    async def listen(self, port: int) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_post("/{prefix:(v1/|redirected/)?}chat/completions", self._serve_chat)
        app.router.add_get("/{prefix:(v1/)?}models", self._serve_models)
        app.router.add_post("/oauth", self._serve_token)
        # Cancellation is how a handler learns that the server has disconnected.
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            yield
        finally:
            await runner.cleanup()

    async def _serve_token(self, request: web.Request) -> web.Response:
        return web.json_response({"access_token": "scripted-token", "expires_at": int(time.time() + 1800) * 1000})

    async def _serve_models(self, request: web.Request) -> web.Response:
        models = [{"id": name, "object": "model", "owned_by": "script", "type": "chat"} for name in self._listed]
        return web.json_response({"object": "list", "data": models})

    async def _serve_chat(self, request: web.Request) -> web.StreamResponse:
        scene = self.scene
        try:
            body = dict(await request.json())
        except (ValueError, TypeError):
            body = {}
        headers = {name.lower(): value for name, value in request.headers.items()}
        scene.requests.append(ProviderRequest(request.path, headers, body.get("model")))
        self.model = self.model or body.get("model")
        if not body:
            return _error_response(400, "The body is not a JSON object")
        if body.get("model") != self.model:
            return _error_response(404, "No such model", "model_not_found")
        if scene.script in _STATUSES:
            return _error_response(_STATUSES[scene.script], ERROR_TEXT)
        if scene.script is ReplyScenario.REDIRECT and request.path != REDIRECT_PATH:
            return web.Response(status=307, headers={"location": REDIRECT_PATH})
        if body.get("stream"):
            return await _stream_reply(request, body, scene)
        if scene.script is ReplyScenario.MALFORMED:
            return web.Response(text=f'{{"choices": [{ERROR_TEXT}', content_type="application/json")
        if scene.script is ReplyScenario.NEVER_ENDS:
            await _wait_for_disconnect(scene)
        message = {"role": "assistant", "content": "".join(TEXT_PIECES)}
        choice = {"message": message, "finish_reason": _text_finish_reason(scene)}
        return web.json_response(
            _completion(body, "chat.completion", choice, scene.script is not ReplyScenario.NO_USAGE)
        )


async def _stream_reply(request: web.Request, body: Json, scene: ScenarioState) -> web.StreamResponse:
    def frame(delta: Json, finish: str | None = None) -> bytes:
        has_usage = finish is not None and scene.script is not ReplyScenario.NO_USAGE
        chunk = _completion(body, "chat.completion.chunk", {"delta": delta, "finish_reason": finish}, has_usage)
        return f"data: {json.dumps(chunk)}\n\n".encode()

    deltas: list[Json]
    if scene.script not in (ReplyScenario.CALL, ReplyScenario.CUT_CALL):
        deltas, finish = [{"content": piece} for piece in TEXT_PIECES], _text_finish_reason(scene)
    elif "functions" in body:
        deltas = [{"content": "", "function_call": {"name": TOOL_NAME, "arguments": ARGUMENTS}}]
        finish = "function_call"
    else:
        start = {"index": 0, "id": "call_1", "type": "function", "function": {"name": TOOL_NAME, "arguments": ""}}
        rest = {"index": 0, "function": {"arguments": json.dumps(ARGUMENTS)}}
        deltas, finish = [{"tool_calls": [start]}, {"tool_calls": [rest]}], "tool_calls"
    deltas[0]["role"] = "assistant"
    ending = frame({"content": ""}, finish) + _END

    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(b"".join(map(frame, deltas)))
    match scene.script:
        case ReplyScenario.CUT | ReplyScenario.CUT_CALL:
            if request.transport:
                request.transport.close()
        case ReplyScenario.MALFORMED:
            await response.write(f'data: {{"choices": [{ERROR_TEXT}\n\n'.encode() + ending)
        case ReplyScenario.DATA_AFTER_END:
            await response.write(ending + frame({"content": " More text."}))
        case ReplyScenario.NEVER_ENDS:
            await _wait_for_disconnect(scene)
        case _:
            await response.write(ending)
    return response


def _text_finish_reason(scene: ScenarioState) -> str:
    return "length" if scene.script is ReplyScenario.OUTPUT_LIMIT else "stop"


async def _wait_for_disconnect(scene: ScenarioState) -> None:
    scene.waiting.set()
    try:
        await asyncio.Future()
    finally:
        scene.disconnected.set()


def _completion(body: Json, kind: str, choice: Json, has_usage: bool) -> Json:
    total = INPUT_TOKENS + OUTPUT_TOKENS
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": total}
    head = {"id": "chatcmpl-1", "object": kind, "created": int(time.time()), "model": body.get("model")}
    return {**head, "choices": [{"index": 0, **choice}], **({"usage": usage} if has_usage else {})}


def _error_response(status: int, message: str, code: str | None = None) -> web.Response:
    # GigaChat's format and OpenAI's, in one body.
    error = {"message": message, "type": "error", "param": None, "code": code}
    return web.json_response({"status": status, "message": message, "error": error}, status=status)
