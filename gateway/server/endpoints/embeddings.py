"""`/embeddings`."""

from starlette.requests import Request
from starlette.routing import Route

from gateway.core import rules
from gateway.core.turn import UnsupportedField
from gateway.pipeline.count_and_embed import embed
from gateway.protocols.embeddings import REQUEST, embedding_request, encode_reply
from gateway.server.body import read_body
from gateway.server.disconnect import cancel_on_disconnect
from gateway.server.json_response import JsonResponse
from gateway.server.services import context_of, services_of


async def create(request: Request) -> JsonResponse:
    services, context = services_of(request), context_of(request)
    context.caller.precheck_limits()
    body = await read_body(request, services.settings.max_body)
    decoded, unsupported_fields = REQUEST.decode(body, services.settings.ignored_fields)
    if decoded.user:
        unsupported_fields.append(UnsupportedField("user", rules.USER))
    work = embed(services.pipeline, decoded.model, embedding_request(decoded), unsupported_fields, context)
    return JsonResponse(encode_reply(decoded, *await cancel_on_disconnect(request.receive, work)))


ROUTES = [Route("/embeddings", create, methods=["POST"])]
