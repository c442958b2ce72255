"""`/files`. The files are stored in the account of the first GigaChat route."""

from collections.abc import AsyncGenerator

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.errors import invalid, unsupported
from gateway.handlers.native_gigachat.files import FileStore, StoredFile
from gateway.protocols.base import Json
from gateway.providers.gigachat.attachments import MEDIA
from gateway.providers.normalize.media import check_type_and_get_size_limit, mime_type_of, refuse_empty_or_too_large
from gateway.server.body import read_body
from gateway.server.json_response import JsonResponse
from gateway.server.pagination import read_page
from gateway.server.services import context_of, services_of

# GigaChat keeps files only to attach them to messages. Each of these purposes means that.
_PURPOSES = ("user_data", "assistants", "vision", "general")
MAX_PAGE = 10_000


async def upload(request: Request) -> JsonResponse:
    store, form = await _admit_and_get_file_store(request), await _read_multipart_form(request)
    try:
        for name in form.keys() - {"file", "purpose"}:
            raise unsupported(
                "expires_after" if name.startswith("expires_after") else None, "Send only file and purpose."
            )
        if form.get("purpose", "user_data") not in _PURPOSES:
            raise unsupported("purpose", f"This purpose is not supported. Use one of {', '.join(_PURPOSES)}.")
        if not isinstance(file := form.get("file"), UploadFile):
            raise invalid("file", "This field is required, and must be a file.")
        mime, data = mime_type_of(file.content_type or "", file.filename), await file.read()
    finally:
        await form.close()
    refuse_empty_or_too_large(data, check_type_and_get_size_limit(mime, MEDIA, "file"), "file")
    return JsonResponse(_encode_file_object(await store.add(file.filename or "file", mime, data)))


async def list_files(request: Request) -> JsonResponse:
    page = read_page(request, default_limit=MAX_PAGE, max_limit=MAX_PAGE)
    purpose = request.query_params.get("purpose", "user_data")
    files = await (await _admit_and_get_file_store(request)).list_files() if purpose in _PURPOSES else []
    files.sort(key=lambda file: (file.created_at, file.id), reverse=page.newest_first)
    ids = [file.id for file in files]
    if page.after and page.after not in ids:
        raise invalid("after", "There is no file with that id. Use the last_id of the previous page.")
    start = ids.index(page.after) + 1 if page.after else 0
    listed = files[start : start + page.limit]
    edges = {"first_id": listed[0].id if listed else None, "last_id": listed[-1].id if listed else None}
    has_more = start + len(listed) < len(files)
    return JsonResponse(
        {"object": "list", "data": list(map(_encode_file_object, listed)), **edges, "has_more": has_more}
    )


async def retrieve(request: Request) -> JsonResponse:
    store = await _admit_and_get_file_store(request)
    return JsonResponse(_encode_file_object(await store.find(request.path_params["id"])))


async def download(request: Request) -> Response:
    store = await _admit_and_get_file_store(request)
    content = await store.download(await store.find(request.path_params["id"]))
    # Never with its own type, because a browser would run an uploaded HTML file as a page of the gateway.
    return Response(content, media_type="application/octet-stream", headers={"x-content-type-options": "nosniff"})


async def delete(request: Request) -> JsonResponse:
    store = await _admit_and_get_file_store(request)
    file = await store.find(request.path_params["id"])
    await store.delete(file)
    return JsonResponse({"id": file.id, "object": "file", "deleted": True})


async def _admit_and_get_file_store(request: Request) -> FileStore:
    context = context_of(request)
    found = services_of(request).pipeline.routes.file_store(context)
    if found is None:
        raise unsupported(
            None, "Files are kept at GigaChat, and no GigaChat route is configured. Send the file as a data URL."
        )
    await context.caller.admit_request(None, context)
    return found[0]


async def _read_multipart_form(request: Request) -> FormData:
    body = await read_body(request, services_of(request).settings.max_body)

    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        return await MultiPartParser(request.headers, stream(), max_files=1, max_fields=8).parse()
    except (MultiPartException, KeyError, ValueError):
        raise invalid(None, "The body must be multipart/form-data with one file.") from None


def _encode_file_object(file: StoredFile) -> Json:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.bytes,
        "created_at": file.created_at,
        "filename": file.filename,
        "purpose": "user_data",
        "status": "processed",
    }


ROUTES = [
    Route("/files", upload, methods=["POST"]),
    Route("/files", list_files),
    Route("/files/{id}", retrieve),
    Route("/files/{id}", delete, methods=["DELETE"]),
    Route("/files/{id}/content", download),
]
