"""`/models`, in OpenAI's format and in the format of each protocol that has its own."""

from functools import partial

from starlette.requests import Request
from starlette.routing import Route

from gateway.access.scopes import EVERY_KEY
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import SupportStatus
from gateway.core.selection import Selection
from gateway.protocols.base import ModelListing
from gateway.protocols.catalogue import encode_model_list, encode_openai_model
from gateway.server.endpoint_table import Endpoint
from gateway.server.json_response import JsonResponse
from gateway.server.protocols import PROTOCOLS
from gateway.server.services import context_of, services_of


async def list_models(request: Request) -> JsonResponse:
    return JsonResponse(encode_model_list(await _visible_unblocked_selections(request)))


async def get_model(request: Request) -> JsonResponse:
    return JsonResponse(encode_openai_model(await find_selection(request, request.path_params["alias"])))


async def list_models_for_protocol(listing: ModelListing, request: Request) -> JsonResponse:
    return JsonResponse(listing.encode_list(await _visible_unblocked_selections(request), request.query_params))


async def get_model_for_protocol(listing: ModelListing, request: Request) -> JsonResponse:
    return JsonResponse(listing.encode_model(await find_selection(request, request.path_params["alias"])))


async def _visible_unblocked_selections(request: Request) -> list[Selection]:
    return [each for each in await visible_selections(request) if each.status is not SupportStatus.BLOCKED]


async def visible_selections(request: Request) -> list[Selection]:
    """One selection for each alias that this caller may use."""
    context = context_of(request)
    selections = await services_of(request).pipeline.routes.selections(context.api_mode)
    return [each for each in selections if context.caller.can_use_model(each.alias)]


async def find_selection(request: Request, alias: str) -> Selection:
    for selection in await visible_selections(request):
        if selection.alias == alias:
            return selection
    message = "There is no model of that name. GET /models lists them."
    raise GatewayError(ErrorCode.UNKNOWN_MODEL_ALIAS, message, "model", status=404).with_refused_name(alias)


ROUTES = [Route("/models", list_models), Route("/models/{alias:path}", get_model)]
PROTOCOL_ENDPOINTS = [
    Endpoint(Route(path, partial(handle, listing), methods=["GET"]), EVERY_KEY, protocol, listing.is_requested)
    for protocol in PROTOCOLS
    if (listing := protocol.model_listing)
    for path, handle in (("/models", list_models_for_protocol), ("/models/{alias:path}", get_model_for_protocol))
]
