"""`/models`."""

from starlette.requests import Request
from starlette.routing import Route

from gateway.core.errors import Code, GatewayError
from gateway.protocols.catalogue import catalogue, openai_entry
from gateway.server.http import JsonResponse, context_of, pipeline_of


async def list_models(request: Request) -> JsonResponse:
    return JsonResponse(catalogue(await pipeline_of(request).routes.selections(context_of(request).api_mode)))


async def get_model(request: Request) -> JsonResponse:
    for selection in await pipeline_of(request).routes.selections(context_of(request).api_mode):
        if selection.model.alias == request.path_params["alias"]:
            return JsonResponse(openai_entry(selection))
    raise GatewayError(
        Code.UNKNOWN_MODEL_ALIAS, "There is no model of that name. GET /models lists them.", "model", status=404
    )


ROUTES = [Route("/models", list_models), Route("/models/{alias:path}", get_model)]
