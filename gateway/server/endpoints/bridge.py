"""`/bridge`: each alias's route, with its handler, status and capabilities."""

from starlette.requests import Request
from starlette.routing import Route

from gateway.core.selection import Selection
from gateway.protocols.base import Json
from gateway.server.endpoints.models import find_selection, visible_selections
from gateway.server.json_response import JsonResponse
from gateway.server.services import services_of


async def list_routes(request: Request) -> JsonResponse:
    return _model_list_response(
        request, [_describe_route(selection) for selection in await visible_selections(request)]
    )


async def list_capabilities(request: Request) -> JsonResponse:
    alias = request.query_params.get("model")
    selections = [await find_selection(request, alias)] if alias else await visible_selections(request)
    return _model_list_response(
        request, [_describe_route(selection) | _describe_capabilities(selection) for selection in selections]
    )


def _model_list_response(request: Request, models: list[Json]) -> JsonResponse:
    return JsonResponse({"config_revision": services_of(request).pipeline.routes.revision, "models": models})


def _describe_route(selection: Selection) -> Json:
    return {
        "id": selection.alias,
        "provider_profile_id": selection.profile.id,
        "provider_kind": selection.profile.kind,
        "upstream_model": selection.model.upstream,
        "api_mode": selection.api_mode,
        "handler": selection.handler,
        "support_status": selection.status,
        "deprecated": selection.model.deprecated,
    } | ({"pool": True} if selection.pool else {})


def _describe_capabilities(selection: Selection) -> Json:
    return {
        "context_window": selection.context_window,
        "output_limit": selection.output_limit,
        "reasoning_levels": selection.reasoning_levels,
        "policy": selection.model.policy,
        "capabilities": dict(selection.capabilities),
    }


ROUTES = [Route("/bridge/models", list_routes), Route("/bridge/capabilities", list_capabilities)]
