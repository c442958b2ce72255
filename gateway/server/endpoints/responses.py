"""`/responses`: making one, and what can be done with one that is stored."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.protocols.responses.decode import decode, decode_compaction
from gateway.server.app_state import context_of, pipeline_of, stateful_of
from gateway.server.json_response import JsonResponse
from gateway.server.pagination import number_in, page_of
from gateway.server.streaming import ReplyResponse, relay
from gateway.stateful import crud
from gateway.stateful.background.stream import JobStream


async def create(request: Request) -> Response:
    return await relay(request, decode)


async def compact(request: Request) -> Response:
    return await relay(request, decode_compaction)


async def not_upgraded(request: Request) -> Response:
    # A proxy may have dropped the Upgrade header. On 426 Codex falls back to POST at once; on 404 it tries seven times.
    raise GatewayError(ErrorCode.INVALID_REQUEST, "Use POST, or upgrade this request to a WebSocket.", status=426)


async def retrieve(request: Request) -> Response:
    stateful, context, response_id = stateful_of(request), context_of(request), request.path_params["id"]
    stream = request.query_params.get("stream", "false").lower()
    if stream == "false":
        return JsonResponse(await stateful.jobs.get(context.owner, response_id))
    if stream != "true":
        raise invalid("stream", "It must be true or false.")
    after = number_in(request, "starting_after", -1, range(-1, 2**31))
    following = JobStream.resume(stateful.response_store, stateful.jobs, response_id, context, after)
    return ReplyResponse(following, pipeline_of(request).settings.heartbeat)


async def delete(request: Request) -> Response:
    response_id = request.path_params["id"]
    await stateful_of(request).delete(context_of(request).owner, response_id)
    return JsonResponse({"id": response_id, "object": "response", "deleted": True})


async def cancel(request: Request) -> Response:
    return JsonResponse(await stateful_of(request).jobs.cancel(context_of(request).owner, request.path_params["id"]))


async def input_items(request: Request) -> Response:
    stateful, owner, response_id = stateful_of(request), context_of(request).owner, request.path_params["id"]
    page = page_of(request)
    return JsonResponse(await stateful.response_store.read(owner, crud.input_items, response_id, page, stateful.limit))


ROUTES = [
    Route("/responses", create, methods=["POST"]),
    Route("/responses", not_upgraded),
    Route("/responses/compact", compact, methods=["POST"]),
    Route("/responses/{id}", retrieve),
    Route("/responses/{id}", delete, methods=["DELETE"]),
    Route("/responses/{id}/cancel", cancel, methods=["POST"]),
    Route("/responses/{id}/input_items", input_items),
]
