"""`/responses/input_tokens`."""

from starlette.requests import Request
from starlette.routing import Route

from gateway.pipeline.count_and_embed import count_tokens
from gateway.protocols.responses.decode import decode
from gateway.server.app_state import context_of, pipeline_of, stateful_of
from gateway.server.body import read_body
from gateway.server.disconnect import cancel_on_disconnect
from gateway.server.json_response import JsonResponse


async def count(request: Request) -> JsonResponse:
    pipeline, context = pipeline_of(request), context_of(request)
    decoded = pipeline.decode(decode, await read_body(request, pipeline.settings.max_body))
    turn = (await stateful_of(request).load_history(decoded, context))[0] if decoded.needs_history else decoded.turn
    tokens = await cancel_on_disconnect(request.receive, count_tokens(pipeline, turn, context))
    return JsonResponse({"object": "response.input_tokens", "input_tokens": tokens})


ROUTES = [Route("/responses/input_tokens", count, methods=["POST"])]
