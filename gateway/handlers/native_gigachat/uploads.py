"""Files at GigaChat. An agent resends its attachments on every turn, so each is known by its content and sent once."""

import asyncio
import hashlib
import mimetypes
from collections.abc import Awaitable, Callable, Mapping, Sequence
from weakref import WeakValueDictionary

import httpx
from msgspec import Struct

from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.core.lru import LRUCache
from gateway.core.plan import Upload
from gateway.providers.reader import parse_reply
from gateway.transport.base import UpstreamResponse, read_body

Request = Callable[[str, str, Mapping[str, str], bytes | None], Awaitable[UpstreamResponse]]

FILENAME_PREFIX = "gateway-"  # Begins the name of a file that is not the operator's own. `shelf` tells how.
_REMEMBERED = 10_000


class UploadedIds(Struct):
    ids: dict[Upload, str]
    remembered: dict[bytes, str]  # Those that were not sent just now, which GigaChat may have forgotten.


class _Stored(Struct):
    id: str


class UploadCache:
    def __init__(self, url: str, request: Request) -> None:
        self._url = url
        self._request = request
        self._ids: LRUCache[bytes, str] = LRUCache(_REMEMBERED)
        self._locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()

    async def ensure(self, uploads: Sequence[Upload]) -> UploadedIds:
        """One after another, since they share the request's one slot at the account."""
        files = UploadedIds({}, {})
        sent = set()
        for upload in uploads:
            digest = await asyncio.to_thread(_digest, upload)
            async with self._locks.setdefault(digest, asyncio.Lock()):
                if (file_id := self._ids.get(digest)) is None:
                    file_id = await self._send(upload, digest)
                    self._ids.put(digest, file_id)
                    sent.add(digest)
                elif digest not in sent:
                    files.remembered[digest] = file_id
            files.ids[upload] = file_id
        return files

    def forget(self, files: UploadedIds) -> None:
        for digest, file_id in files.remembered.items():
            # A parallel request may have sent it again already.
            if self._ids.get(digest) == file_id:
                self._ids.discard(digest)

    async def _send(self, upload: Upload, digest: bytes) -> str:
        extension = mimetypes.guess_extension(upload.mime) or f".{upload.mime.rpartition('/')[2].removeprefix('x-')}"
        name = f"{FILENAME_PREFIX}attached-{digest[:8].hex()}{extension}"
        try:
            response = await self._request("POST", self._url, *upload_form(name, upload.mime, upload.data))
        except GatewayError as error:
            if error.status not in (400, 402):
                raise
            message = "GigaChat refuses to take an attachment: its type or its size, or the plan has no files."
            raise GatewayError(
                ErrorCode.PROVIDER_FAILURE, message, status=error.status, recovery=Recovery.REUPLOAD_FILES
            ) from None
        return parse_reply(await read_body(response), _Stored).id


def upload_form(name: str, mime: str, data: bytes) -> tuple[dict[str, str], bytes]:
    """The headers and the body that put a file at GigaChat."""
    form = httpx.Request("POST", "/", data={"purpose": "general"}, files={"file": (name, data, mime)})
    return {"content-type": form.headers["content-type"]}, form.read()


def _digest(upload: Upload) -> bytes:
    digest = hashlib.sha256(upload.mime.encode())
    digest.update(upload.data)
    return digest.digest()
