"""Runs a captured request through the real app, with the recorded provider and a temporary database.

A capture is untrusted. The app gets no variable of this process, and nothing in its profiles can name a file.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import httpx
import msgspec
from msgspec.structs import replace
from starlette.types import Message as AsgiMessage
from starlette.types import Scope

from gateway.access.keys import new_key
from gateway.cli.replay.recorded import RecordedFetcher, RecordedProvider, RecordedTransport
from gateway.config.settings import read_settings
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, GatewayError
from gateway.core.plan import Plan
from gateway.core.profile import ModelInfo, Profile, Tls
from gateway.core.recording import WEBSOCKET, Message, RawHistory, Recording
from gateway.diagnostics.capture.build import build_capture
from gateway.diagnostics.capture.format import Capture, ClientRequest, Key, RouteSettings
from gateway.handlers.stream import UpstreamStream
from gateway.protocols.responses.stored_items import read_item
from gateway.routing.route import Route
from gateway.routing.table import RouteTable
from gateway.server.app import App
from gateway.store import keys
from gateway.store.access_rows import KeyPolicy
from gateway.transport.recording import RecordingTransport

MAX_SECONDS = 120
_CREDENTIAL = "replayed-credential"


@dataclass
class Replayed:
    capture: Capture  # The same inputs, with today's upstream requests and today's reply.
    unanswered: int  # Upstream requests that the capture has no reply for.
    plans: list[Plan]  # One for each call to the model.


async def replay(capture: Capture) -> Replayed:
    provider, history, plans = RecordedProvider(capture.upstream), _restore_history(capture), []
    finished: asyncio.Future[Recording] = asyncio.get_running_loop().create_future()

    def start_recording(method: str, path: str, query: str, headers: Mapping[str, str]) -> Recording:
        recording = Recording(method, path, query, Message(headers), finished.set_result)
        recording.history, recording.remembered = history, {k: {**v} for k, v in capture.remembered.items()}
        return recording

    def send_plan(route: Route, plan: Plan, context: RequestContext) -> Awaitable[UpstreamStream]:
        plans.append(plan)
        return route.handler.open(plan, context)

    with TemporaryDirectory() as data_dir:
        secret = secrets.token_hex()
        environment = Environment(
            {
                "GATEWAY_DATA_DIR": data_dir,
                "GATEWAY_API_KEY": secret,
                "GATEWAY_IGNORED_FIELDS": ",".join(capture.ignored_fields),
                "GATEWAY_USAGE_LOG": "false",
                "GATEWAY_FAILURE_RETENTION_DAYS": "0",
            }
        )
        routes, settings = _build_recorded_routes(capture.routes, provider), read_settings(environment)
        app = App(environment, settings, routes, send_plan=send_plan, start_recording=start_recording)
        app.services.pipeline.fetcher = RecordedFetcher(capture.downloads)
        if capture.key:
            secret = await _restore_captured_key(app, capture.key)
        try:
            async with app.running(), asyncio.timeout(MAX_SECONDS):
                await _send_captured_request(app, capture.request, secret, finished)
                recording = await finished
        except TimeoutError:
            raise ConfigError(f"The replay did not end in {MAX_SECONDS} s.") from None
    if not recording.contexts:
        raise ConfigError("The capture's path is not an endpoint that calls a model.")
    today = build_capture(recording, environment)
    result = replace(
        capture, gateway_version=today.gateway_version, error=today.error, upstream=today.upstream, reply=today.reply
    )
    return Replayed(result, provider.unanswered, plans)


def _restore_history(capture: Capture) -> RawHistory | None:
    if capture.history is None:
        return None
    resolved = [body.content() for body in capture.resolved_input] if capture.resolved_input else None
    history = RawHistory([(each.item.content(), each.from_model) for each in capture.history], resolved)
    try:
        for body in (*(body for body, _ in history.entries), *(resolved or ())):
            with suppress(GatewayError):  # The replay shows such a refusal.
                read_item(body)
    except ValueError:
        raise ConfigError("The capture's history is damaged.") from None
    return history


def _build_recorded_routes(saved: list[RouteSettings], provider: RecordedProvider) -> RouteTable:
    names = ["REPLAY_TOKEN", *(name for route in saved for name in route.variables_set)]
    try:
        routes = RouteTable(
            [_restore_profile(route) for route in saved],
            Environment(dict.fromkeys(names, _CREDENTIAL)),
            lambda profile, _: RecordingTransport(profile, RecordedTransport(provider, profile)),
        )
        for route, settings in zip(routes.all, saved, strict=True):
            info = msgspec.convert(settings.listed_model, ModelInfo, str_keys=True)
            route.inventory.listed = {model.upstream: info for model in route.profile.models}
            for model in route.profile.models:
                route.select(model.alias, None)  # It checks the model's traits.
    except (ValueError, httpx.InvalidURL) as error:
        raise ConfigError(f"The capture's route is damaged: {ascii(str(error))[1:-1]}.") from None
    return routes


def _restore_profile(route: RouteSettings) -> Profile:
    profile = msgspec.convert(route.profile, Profile, str_keys=True)
    account = profile.gigachat
    if route.client_certificate and not route.variables_set:
        account = replace(account, access_token_env="REPLAY_TOKEN")
    return replace(
        profile,
        tls=Tls(),
        dynamic=False,
        concurrency=None,
        models=tuple(replace(model, concurrency=None) for model in profile.models),
        retries=replace(profile.retries, backoff=0),
        gigachat=account,
    )


async def _restore_captured_key(app: App, key: Key) -> str:
    """The id is kept, because it marks the key's files and is part of the cache key."""
    try:
        secret, row = new_key("replay", msgspec.convert(key.scopes, KeyPolicy))
    except msgspec.ValidationError:
        raise ConfigError("The capture's key is damaged.") from None
    await app.services.database.write(keys.add, replace(row, id=key.id))
    return secret


async def _send_captured_request(
    app: App, request: ClientRequest, secret: str, finished: asyncio.Future[Recording]
) -> None:
    headers, content = {**request.headers, "authorization": f"Bearer {secret}"}, request.body.content()
    # Each protocol has its own header for the key.
    headers |= {"x-api-key": secret, "x-goog-api-key": secret}
    scope: Scope = {
        "type": "http",
        "method": "POST",
        "path": request.path,
        "query_string": request.query.encode(errors="replace"),
        "headers": [(name.encode(errors="replace"), value.encode(errors="replace")) for name, value in headers.items()],
    }
    incoming: list[AsgiMessage] = [{"type": "http.request", "body": content}]
    if request.method == WEBSOCKET:
        scope["type"] = "websocket"
        scope["extensions"] = {"websocket.http.response": {}}
        del scope["method"]
        incoming = [{"type": "websocket.connect"}, {"type": "websocket.receive", "bytes": content}]

    async def receive() -> AsgiMessage:
        if incoming:
            return incoming.pop(0)
        await asyncio.shield(finished)
        return {"type": f"{scope['type']}.disconnect", "code": 1000}

    async def send(message: AsgiMessage) -> None:
        if message["type"] == "websocket.http.response.start":
            raise ConfigError("The capture's path is not a WebSocket endpoint.")

    await app(scope, receive, send)
