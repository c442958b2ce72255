"""`/responses/input_tokens`, and the endpoints of other protocols that count tokens."""

from functools import partial

from starlette.requests import Request
from starlette.routing import Route

from gateway.pipeline.count_and_embed import count_tokens
from gateway.protocols.base import TokenCounting
from gateway.protocols.responses.decode import decode
from gateway.server.body import read_body, read_inbound
from gateway.server.disconnect import CancelOnDisconnect
from gateway.server.endpoint_table import Endpoint
from gateway.server.json_response import JsonResponse
from gateway.server.protocols import PROTOCOLS
from gateway.server.services import context_of, services_of


async def count(request: Request) -> JsonResponse:
    services, context = services_of(request), context_of(request)
    context.caller.reject_if_over_limit()
    body = await read_body(request, services.settings.max_body)
    decoded = await context.run_on_thread_if_large(decode, body, services.settings.ignored_fields)
    turn = (await services.responses.load_history(decoded, context))[0] if decoded.needs_history else decoded.turn
    with CancelOnDisconnect(request.scope):
        tokens = await count_tokens(services.pipeline, turn, context)
    return JsonResponse({"object": "response.input_tokens", "input_tokens": tokens})


async def count_for_protocol(counting: TokenCounting, request: Request) -> JsonResponse:
    services, context = services_of(request), context_of(request)
    context.caller.reject_if_over_limit()
    inbound = await read_inbound(request)
    turn = await context.run_on_thread_if_large(counting.decode, inbound)
    with CancelOnDisconnect(request.scope):
        # After a 404, Claude Code and Gemini CLI count by themselves.
        tokens = await count_tokens(services.pipeline, turn, context, unsupported_status=404)
    return JsonResponse(counting.encode(tokens))


ROUTES = [Route("/responses/input_tokens", count, methods=["POST"])]
PROTOCOL_ENDPOINTS = [
    Endpoint(Route(counting.path, partial(count_for_protocol, counting), methods=["POST"]), protocol.scope, protocol)
    for protocol in PROTOCOLS
    if (counting := protocol.token_counting)
]
