"""`/responses/input_tokens`."""

from starlette.requests import Request
from starlette.routing import Route

from gateway.pipeline.count_and_embed import count_tokens
from gateway.protocols.responses.decode import decode
from gateway.server.body import read_body
from gateway.server.disconnect import cancel_on_disconnect
from gateway.server.json_response import JsonResponse
from gateway.server.services import context_of, services_of


async def count(request: Request) -> JsonResponse:
    services, context = services_of(request), context_of(request)
    context.caller.precheck_limits()
    decoded = decode(await read_body(request, services.settings.max_body), services.settings.ignored_fields)
    turn = (await services.responses.load_history(decoded, context))[0] if decoded.needs_history else decoded.turn
    tokens = await cancel_on_disconnect(request.receive, count_tokens(services.pipeline, turn, context))
    return JsonResponse({"object": "response.input_tokens", "input_tokens": tokens})


ROUTES = [Route("/responses/input_tokens", count, methods=["POST"])]
