"""`/responses/{id}`: reads, cancels and deletes stored responses."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.server.json_response import JsonResponse
from gateway.server.pagination import read_integer, read_page
from gateway.server.services import context_of, services_of
from gateway.server.streaming import ReplyResponse
from gateway.stateful.background.stream import JobEventReader


async def refuse_plain_get(request: Request) -> Response:
    # A proxy may have dropped the Upgrade header. On 426 Codex falls back to POST at once; on 404 it tries seven times.
    raise GatewayError(ErrorCode.INVALID_REQUEST, "Use POST, or upgrade this request to a WebSocket.", status=426)


async def retrieve(request: Request) -> Response:
    service, context, response_id = services_of(request).responses, context_of(request), request.path_params["id"]
    stream = request.query_params.get("stream", "false").lower()
    if stream == "false":
        read = partial(service.jobs.get, context.owner, response_id)
        return JsonResponse(await service.retry_read_until_stored(context.owner, response_id, read))
    if stream != "true":
        raise invalid("stream", "The value must be true or false.")
    after = read_integer(request, "starting_after", -1, range(-1, 2**31))
    events = JobEventReader.resume(service.response_store, service.jobs, response_id, context, after)
    return ReplyResponse(events, services_of(request).settings.heartbeat)


async def delete(request: Request) -> Response:
    response_id = request.path_params["id"]
    await services_of(request).responses.delete(context_of(request).owner, response_id)
    return JsonResponse({"id": response_id, "object": "response", "deleted": True})


async def cancel(request: Request) -> Response:
    return JsonResponse(
        await services_of(request).responses.jobs.cancel(context_of(request).owner, request.path_params["id"])
    )


async def input_items(request: Request) -> Response:
    service, owner, response_id = services_of(request).responses, context_of(request).owner, request.path_params["id"]
    page = read_page(request)
    read = partial(service.response_store.read, owner, service.input_items.page, response_id, page)
    return JsonResponse(await service.retry_read_until_stored(owner, response_id, read))


ROUTES = [
    Route("/responses", refuse_plain_get),
    Route("/responses/{id}", retrieve),
    Route("/responses/{id}", delete, methods=["DELETE"]),
    Route("/responses/{id}/cancel", cancel, methods=["POST"]),
    Route("/responses/{id}/input_items", input_items),
]
