"""The files that callers upload to GigaChat through `/files`.

One account holds everyone's files, so each file name begins with a prefix that identifies its owner. Other owners
cannot see the file. The operator's files have no prefix, so they include the files that other programs uploaded.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.context import OPERATOR
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.turn import MediaKind
from gateway.handlers.native_gigachat.uploads import FILENAME_PREFIX, encode_upload_form
from gateway.providers.gigachat.attachments import gigachat_mime_type
from gateway.providers.normalize.media import is_gateway_file_id
from gateway.providers.reader import parse_reply

Call = Callable[[str, str, Mapping[str, str], bytes | None], Awaitable[bytes]]

_OWNER_PREFIX = re.compile(rf"{FILENAME_PREFIX}\w+-")


class StoredFile(Struct, frozen=True):
    id: str
    bytes: int = 0
    created_at: int = 0
    filename: str = ""
    modalities: list[str] | None = None

    @property
    def kind(self) -> MediaKind:
        modalities = self.modalities or ()
        return "image" if "image" in modalities else "audio" if "audio" in modalities else "document"


class FileList(Struct):
    data: list[StoredFile] | None = None


class FileStore:
    def __init__(self, url: str, call: Call, owner: str) -> None:
        self._url = url
        self._call = call
        self._owner_prefix = "" if owner == OPERATOR else f"{FILENAME_PREFIX}{sha256(owner.encode()).hexdigest()[:16]}-"

    async def add(self, name: str, mime: str, data: bytes) -> StoredFile:
        name = f"_{name}" if _OWNER_PREFIX.match(name) else name  # Otherwise it would look like another's file.
        form = encode_upload_form(self._owner_prefix + name, gigachat_mime_type(mime), data)
        return replace(parse_reply(await self._call("POST", self._url, *form), StoredFile), filename=name)

    async def list_files(self) -> list[StoredFile]:
        listing = parse_reply(await self._call("GET", self._url, {}, None), FileList)
        return [own for file in listing.data or () if (own := self._owned_file_without_prefix(file))]

    async def find(self, file_id: str) -> StoredFile:
        try:
            # The id goes into a path, so it must have the format of a GigaChat file id.
            body = await self._call("GET", f"{self._url}/{file_id}", {}, None) if is_gateway_file_id(file_id) else None
        except GatewayError as error:
            if error.status != 400:
                raise
            body = None
        if body is None or not (file := self._owned_file_without_prefix(parse_reply(body, StoredFile))):
            raise GatewayError(ErrorCode.NOT_FOUND, "There is no file with that id.")
        return replace(file, id=file_id)

    async def download(self, file: StoredFile) -> bytes:
        return await self._call_file_endpoint(file, "GET", "content")

    async def delete(self, file: StoredFile) -> None:
        await self._call_file_endpoint(file, "POST", "delete")

    async def _call_file_endpoint(self, file: StoredFile, method: str, action: str) -> bytes:
        try:
            return await self._call(method, f"{self._url}/{file.id}/{action}", {}, None)
        except GatewayError as error:
            if error.status == 400:
                await self.find(file.id)  # It raises a 404 if another request has deleted the file meanwhile.
            raise

    def _owned_file_without_prefix(self, file: StoredFile) -> StoredFile | None:
        prefix = _OWNER_PREFIX.match(file.filename)
        is_own = (prefix[0] if prefix else "") == self._owner_prefix
        return replace(file, filename=file.filename.removeprefix(self._owner_prefix)) if is_own else None
