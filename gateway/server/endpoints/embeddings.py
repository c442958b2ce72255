"""`/embeddings`."""

from starlette.requests import Request
from starlette.routing import Route

from gateway.core import rules
from gateway.core.turn import UnsupportedField
from gateway.pipeline.count_and_embed import embed
from gateway.protocols.embeddings import REQUEST, embedding_request, encode_reply
from gateway.server.app_state import context_of, pipeline_of
from gateway.server.body import read_body
from gateway.server.disconnect import cancel_on_disconnect
from gateway.server.json_response import JsonResponse


async def create(request: Request) -> JsonResponse:
    pipeline = pipeline_of(request)
    asked, asides = REQUEST.decode(
        await read_body(request, pipeline.settings.max_body), pipeline.settings.ignored_fields
    )
    if asked.user:
        asides.append(UnsupportedField("user", rules.USER))
    work = embed(pipeline, asked.model, embedding_request(asked), asides, context_of(request))
    return JsonResponse(encode_reply(asked, *await cancel_on_disconnect(request.receive, work)))


ROUTES = [Route("/embeddings", create, methods=["POST"])]
