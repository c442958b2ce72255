"""`/conversations`, and their items."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from starlette.requests import Request
from starlette.routing import Route

from gateway.core.rules import DECLARED_FIELD, USER
from gateway.protocols.responses.stored_items import ITEMS
from gateway.protocols.responses.wire.request import ConversationUpdate, NewConversation
from gateway.protocols.strict import StrictDecoder, StrictStruct
from gateway.server.body import read_body
from gateway.server.json_response import JsonResponse
from gateway.server.pagination import read_page
from gateway.server.services import context_of, services_of
from gateway.stateful import crud
from gateway.store.response_store import OwnerQueries

P = ParamSpec("P")
BodyT = TypeVar("BodyT", bound=StrictStruct)

_CREATE_DECODER = StrictDecoder(NewConversation)
_UPDATE_DECODER = StrictDecoder(ConversationUpdate)


async def create(request: Request) -> JsonResponse:
    body = await _decode_body(request, _CREATE_DECODER)
    if body.safety_identifier:
        context_of(request).rules += (USER,)
    return await _respond_from_write_query(
        request, crud.create_conversation, body.items or (), body.metadata, services_of(request).responses.limit
    )


async def retrieve(request: Request) -> JsonResponse:
    return await _respond_from_read_query(request, crud.get_conversation, request.path_params["id"])


async def update(request: Request) -> JsonResponse:
    metadata = (await _decode_body(request, _UPDATE_DECODER)).metadata
    return await _respond_from_write_query(request, crud.update_conversation, request.path_params["id"], metadata)


async def delete(request: Request) -> JsonResponse:
    return await _respond_from_write_query(request, crud.delete_conversation, request.path_params["id"])


async def add_items(request: Request) -> JsonResponse:
    items = (await _decode_body(request, ITEMS)).items
    return await _respond_from_write_query(
        request, crud.add_items, request.path_params["id"], items, services_of(request).responses.limit
    )


async def list_items(request: Request) -> JsonResponse:
    return await _respond_from_read_query(request, crud.list_items, request.path_params["id"], read_page(request))


async def retrieve_item(request: Request) -> JsonResponse:
    return await _respond_from_read_query(
        request, crud.get_item, request.path_params["id"], request.path_params["item"]
    )


async def delete_item(request: Request) -> JsonResponse:
    return await _respond_from_write_query(
        request, crud.delete_item, request.path_params["id"], request.path_params["item"]
    )


async def _decode_body(request: Request, decoder: StrictDecoder[BodyT]) -> BodyT:
    settings = services_of(request).settings
    content = await read_body(request, settings.max_body) or b"{}"
    body, has_ignored_fields = await context_of(request).run_on_thread_if_large(
        decoder.decode, content, settings.ignored_fields
    )
    if has_ignored_fields:
        context_of(request).rules += (DECLARED_FIELD,)
    return body


async def _respond_from_read_query(
    request: Request, query: Callable[Concatenate[OwnerQueries, P], object], *args: P.args, **kwargs: P.kwargs
) -> JsonResponse:
    return JsonResponse(
        await services_of(request).responses.response_store.read(context_of(request).owner, query, *args, **kwargs)
    )


async def _respond_from_write_query(
    request: Request, query: Callable[Concatenate[OwnerQueries, P], object], *args: P.args, **kwargs: P.kwargs
) -> JsonResponse:
    return JsonResponse(
        await services_of(request).responses.response_store.write(context_of(request).owner, query, *args, **kwargs)
    )


ROUTES = [
    Route("/conversations", create, methods=["POST"]),
    Route("/conversations/{id}", retrieve),
    Route("/conversations/{id}", update, methods=["POST"]),
    Route("/conversations/{id}", delete, methods=["DELETE"]),
    Route("/conversations/{id}/items", add_items, methods=["POST"]),
    Route("/conversations/{id}/items", list_items),
    Route("/conversations/{id}/items/{item:path}", retrieve_item),
    Route("/conversations/{id}/items/{item:path}", delete_item, methods=["DELETE"]),
]
