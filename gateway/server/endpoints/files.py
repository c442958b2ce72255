"""`/files`, kept at the first GigaChat route."""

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
from gateway.providers.normalize.media import check_size, mime_type_of, size_limit
from gateway.routing.shelves import first_shelf
from gateway.server.app_state import context_of, pipeline_of
from gateway.server.body import read_body
from gateway.server.json_response import JsonResponse

# GigaChat keeps files for one purpose, which is to be attached. All of these mean that.
_PURPOSES = ("user_data", "assistants", "vision", "general")


async def upload(request: Request) -> JsonResponse:
    shelf, form = await _shelf(request), await _form(request)
    try:
        for name in form.keys() - {"file", "purpose"}:
            raise unsupported(
                "expires_after" if name.startswith("expires_after") else None, "Send only file and purpose."
            )
        if form.get("purpose", "user_data") not in _PURPOSES:
            raise unsupported("purpose", f"Files are kept only to be attached. Use one of {', '.join(_PURPOSES)}.")
        if not isinstance(file := form.get("file"), UploadFile):
            raise invalid("file", "This field is required, and must be a file.")
        mime, data = mime_type_of(file.content_type or "", file.filename), await file.read()
    finally:
        await form.close()
    check_size(data, size_limit(mime, MEDIA, "file"), "file")
    return JsonResponse(_described(await shelf.add(file.filename or "file", mime, data)))


async def list_files(request: Request) -> JsonResponse:
    query = request.query_params
    limit, order, after = query.get("limit", "10000"), query.get("order", "desc"), query.get("after")
    if not (limit.isdecimal() and len(limit) < 6 and 1 <= int(limit) <= 10_000):
        raise invalid("limit", "Give a number from 1 to 10000.")
    if order not in ("asc", "desc"):
        raise invalid("order", "Give asc or desc.")
    files = await (await _shelf(request)).files() if query.get("purpose", "user_data") in _PURPOSES else []
    files.sort(key=lambda file: (file.created_at, file.id), reverse=order == "desc")
    ids = [file.id for file in files]
    if after and after not in ids:
        raise invalid("after", "There is no file with that id.")
    start = ids.index(after) + 1 if after else 0
    page = files[start : start + int(limit)]
    edges = {"first_id": page[0].id if page else None, "last_id": page[-1].id if page else None}
    more = start + len(page) < len(files)
    return JsonResponse({"object": "list", "data": list(map(_described, page)), **edges, "has_more": more})


async def describe(request: Request) -> JsonResponse:
    shelf = await _shelf(request)
    return JsonResponse(_described(await shelf.find(request.path_params["id"])))


async def download(request: Request) -> Response:
    shelf = await _shelf(request)
    content = await shelf.content(await shelf.find(request.path_params["id"]))
    # Never under its own type: a browser would run a stranger's file as a page of ours.
    return Response(content, media_type="application/octet-stream", headers={"x-content-type-options": "nosniff"})


async def delete(request: Request) -> JsonResponse:
    shelf = await _shelf(request)
    file = await shelf.find(request.path_params["id"])
    await shelf.delete(file)
    return JsonResponse({"id": file.id, "object": "file", "deleted": True})


async def _shelf(request: Request) -> FileStore:
    context = context_of(request)
    found = first_shelf(pipeline_of(request).routes, context)
    if found is None:
        raise unsupported(None, "Files are kept at GigaChat, and no route leads there. Send the file as a data URL.")
    if context.caller:
        await context.caller.check_limits(None, context)
    return found[0]


async def _form(request: Request) -> FormData:
    body = await read_body(request, pipeline_of(request).settings.max_body)

    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        return await MultiPartParser(request.headers, stream(), max_files=1, max_fields=8).parse()
    except (MultiPartException, KeyError, ValueError):
        raise invalid(None, "The body must be multipart/form-data with one file.") from None


def _described(file: StoredFile) -> Json:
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
    Route("/files/{id}", describe),
    Route("/files/{id}", delete, methods=["DELETE"]),
    Route("/files/{id}/content", download),
]
