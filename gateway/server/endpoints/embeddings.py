"""`/embeddings`, and the two embedding methods of the Gemini API."""

from collections.abc import Callable
from functools import partial

from starlette.requests import Request
from starlette.routing import Route

from gateway.core import rules
from gateway.core.embeddings import Embeddings
from gateway.core.turn import UnsupportedField
from gateway.pipeline.count_and_embed import embed
from gateway.protocols.base import InboundRequest, Json
from gateway.protocols.embeddings import REQUEST, encode_reply, to_embedding_request
from gateway.protocols.gemini import embeddings as gemini
from gateway.protocols.gemini.protocol import GEMINI, MODEL_PATH
from gateway.server.body import read_body, read_inbound
from gateway.server.disconnect import CancelOnDisconnect
from gateway.server.endpoint_table import Endpoint
from gateway.server.json_response import JsonResponse
from gateway.server.services import context_of, services_of


async def create(request: Request) -> JsonResponse:
    services, context = services_of(request), context_of(request)
    context.caller.reject_if_over_limit()
    body = await read_body(request, services.settings.max_body)
    decoded, unsupported_fields = await context.run_on_thread_if_large(
        REQUEST.decode, body, services.settings.ignored_fields
    )
    if decoded.user:
        unsupported_fields.append(UnsupportedField("user", rules.USER))
    with CancelOnDisconnect(request.scope):
        reply = await embed(
            services.pipeline, decoded.model, to_embedding_request(decoded), unsupported_fields, context
        )
    return JsonResponse(encode_reply(decoded, *reply))


async def create_gemini_embeddings(
    decode: Callable[[InboundRequest], gemini.DecodedEmbedding], encode: Callable[[Embeddings], Json], request: Request
) -> JsonResponse:
    services, context = services_of(request), context_of(request)
    context.caller.reject_if_over_limit()
    inbound = await read_inbound(request)
    decoded = await context.run_on_thread_if_large(decode, inbound)
    with CancelOnDisconnect(request.scope):
        _, embeddings = await embed(services.pipeline, request.path_params["model"], *decoded, context)
    return JsonResponse(encode(embeddings))


ROUTES = [Route("/embeddings", create, methods=["POST"])]
GEMINI_ENDPOINTS = [
    Endpoint(Route(path, partial(create_gemini_embeddings, decode, encode), methods=["POST"]), GEMINI.scope, GEMINI)
    for path, decode, encode in (
        (f"{MODEL_PATH}:embedContent", gemini.decode_one, gemini.encode_one),
        (f"{MODEL_PATH}:batchEmbedContents", gemini.decode_batch, gemini.encode_batch),
    )
]
