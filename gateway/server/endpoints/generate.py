"""The endpoint that generates a reply, for every protocol."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from gateway.core.context import RequestContext
from gateway.pipeline.reply import ReplyStream
from gateway.protocols.base import Decode
from gateway.protocols.responses.decode import ResponsesRequest
from gateway.server.body import read_inbound
from gateway.server.endpoint_table import Endpoint
from gateway.server.protocols import PROTOCOLS
from gateway.server.services import context_of, header_of, services_of
from gateway.server.streaming import ReplyResponse
from gateway.stateful.responses import needs_storage_or_stages


async def generate(decode: Decode, request: Request) -> ReplyResponse:
    services, context = services_of(request), context_of(request)
    settings, idempotency_key = services.settings, header_of(request, b"idempotency-key")
    if not idempotency_key:  # With a key, the request may only repeat one that was already admitted.
        context.caller.reject_if_over_limit()
    inbound = await read_inbound(request)
    decoded = await context.run_on_thread_if_large(decode, inbound)

    run: Callable[[RequestContext], Awaitable[ReplyStream]]
    if isinstance(decoded, ResponsesRequest) and needs_storage_or_stages(decoded):
        run = partial(services.responses.run, decoded)
    else:
        run = partial(services.pipeline.run, decoded)
    if idempotency_key:
        # The parameters are added only if there are any, so that stored fingerprints still match.
        content = msgspec.json.encode(inbound.params) + inbound.body if inbound.params else inbound.body
        pattern = request.scope["route"].path
        run = partial(services.responses.run_idempotent, idempotency_key, pattern, content, decoded, run)
    return ReplyResponse(run(context), settings.heartbeat)


class _GenerateEndpoint:
    """An ASGI app. Starlette would wrap a function in two more layers, and every event would pass through them."""

    def __init__(self, decode: Decode) -> None:
        self._decode = decode

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await generate(self._decode, Request(scope, receive))
        await response(scope, receive, send)


ENDPOINTS = [
    Endpoint(Route(path, _GenerateEndpoint(decode), methods=["POST"]), protocol.scope, protocol)
    for protocol in PROTOCOLS
    for path, decode in protocol.endpoints.items()
]
