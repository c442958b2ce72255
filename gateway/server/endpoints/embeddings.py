"""`/embeddings`."""

from starlette.requests import Request
from starlette.routing import Route

from gateway.core import rules
from gateway.core.turn import Aside
from gateway.pipeline.count_and_embed import embed
from gateway.protocols.embeddings import REQUEST, reply_to, wanted_by
from gateway.server.app_state import context_of, pipeline_of
from gateway.server.body import read_body
from gateway.server.disconnect import unless_client_leaves
from gateway.server.json_response import JsonResponse


async def create(request: Request) -> JsonResponse:
    pipeline = pipeline_of(request)
    asked, asides = REQUEST.decode(
        await read_body(request, pipeline.settings.max_body), pipeline.settings.ignored_fields
    )
    if asked.user:
        asides.append(Aside("user", rules.USER))
    work = embed(pipeline, asked.model, wanted_by(asked), asides, context_of(request))
    return JsonResponse(reply_to(asked, *await unless_client_leaves(request.receive, work)))


ROUTES = [Route("/embeddings", create, methods=["POST"])]
