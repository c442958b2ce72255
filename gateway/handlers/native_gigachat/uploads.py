"""Uploads attachments to GigaChat. An agent resends them on every turn, so each is identified by its content."""

import asyncio
import hashlib
import mimetypes
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from weakref import WeakValueDictionary

import httpx
from msgspec import Struct

from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.core.plan import Upload
from gateway.core.recording import current_recording
from gateway.providers.reader import parse_reply
from gateway.transport.base import UpstreamResponse, read_body

Request = Callable[[str, str, Mapping[str, str], bytes | None], Awaitable[UpstreamResponse]]

FILENAME_PREFIX = "gateway-"  # Starts the name of every file that is not the operator's own. See `files.py`.
UPLOAD_NAME = re.compile(rf"{FILENAME_PREFIX}attached-[0-9a-f]{{16}}\.[\w.+-]+")

MAX_IDLE = 15 * 60  # Seconds after its last request for which an upload is kept.
# An older upload is sent again. So any process can tell from a file's age alone that no other process uses it.
MAX_REUSE_AGE = 2 * 3600


class UploadedIds(Struct):
    ids: dict[Upload, str]
    remembered: dict[bytes, str]  # By digest: those that an earlier request uploaded. GigaChat may no longer have them.


class _UploadReply(Struct):
    id: str


class _CachedUpload(Struct):
    id: str
    uploaded_at: float
    used_at: float


class UploadCache:
    def __init__(self, url: str, request: Request) -> None:
        self.clock: Callable[[], float] = time.time  # Unlike the monotonic clock, it runs while a laptop sleeps.
        self._url = url
        self._request = request
        self._current: dict[bytes, _CachedUpload] = {}  # By digest.
        self._replaced: list[_CachedUpload] = []  # No new request gets these, but a running one may still use them.
        self._in_use: dict[Upload, _CachedUpload] = {}
        self._locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()

    async def upload_missing_and_hold(self, uploads: Sequence[Upload]) -> UploadedIds:
        """Uploads what is missing. The files then count as in use until `release`."""
        files = UploadedIds({}, {})
        sent = set()
        # One at a time, because they share the request's one concurrency slot.
        for upload in uploads:
            digest = await asyncio.to_thread(_hash_upload, upload)
            async with self._locks.setdefault(digest, asyncio.Lock()):
                if (file := self._find_reusable_upload(digest)) is None:
                    self._stop_reusing_upload(digest)
                    file_id = await self._upload_file(upload, digest)
                    file = self._current[digest] = _CachedUpload(file_id, self.clock(), self.clock())
                    sent.add(digest)
                elif digest not in sent:
                    files.remembered[digest] = file.id
                self._in_use[upload] = file
            files.ids[upload] = file.id
        return files

    def release(self, uploads: Sequence[Upload]) -> None:
        for upload in uploads:
            if file := self._in_use.pop(upload, None):
                file.used_at = self.clock()

    def forget(self, files: UploadedIds) -> None:
        for digest, file_id in files.remembered.items():
            # A parallel request may have uploaded it again already.
            if (file := self._current.get(digest)) and file.id == file_id:
                self._stop_reusing_upload(digest)

    def ids_in_use(self) -> set[str]:
        return {file.id for file in self._in_use.values()}

    def pop_unused_file_ids(self, idle_seconds: float) -> list[str]:
        """Removes the files that no request has used for that long, and returns their ids to be deleted."""
        in_use, now = self.ids_in_use(), self.clock()
        for digest, file in list(self._current.items()):
            if file.id not in in_use and now - file.used_at >= idle_seconds:
                self._stop_reusing_upload(digest)
        unused = [file.id for file in self._replaced if file.id not in in_use]
        self._replaced = [file for file in self._replaced if file.id in in_use]
        return unused

    def _find_reusable_upload(self, digest: bytes) -> _CachedUpload | None:
        file = self._current.get(digest)
        if file and self.clock() - file.uploaded_at > MAX_REUSE_AGE:
            file = None
        recording = current_recording.get()
        if recording and (file_id := recording.record_or_restore("uploads", digest, file and file.id)):
            file = self._current[digest] = _CachedUpload(file_id, self.clock(), self.clock())
        return file

    def _stop_reusing_upload(self, digest: bytes) -> None:
        if file := self._current.pop(digest, None):
            self._replaced.append(file)

    async def _upload_file(self, upload: Upload, digest: bytes) -> str:
        extension = mimetypes.guess_extension(upload.mime) or f".{upload.mime.rpartition('/')[2].removeprefix('x-')}"
        name = f"{FILENAME_PREFIX}attached-{digest[:8].hex()}{extension}"
        try:
            response = await self._request("POST", self._url, *encode_upload_form(name, upload.mime, upload.data))
        except GatewayError as error:
            if error.status not in (400, 402):
                raise
            message = (
                "GigaChat refuses to take an attachment. Check its type and size, and that your plan includes files."
            )
            rejection = GatewayError(
                ErrorCode.PROVIDER_FAILURE, message, status=error.status, recovery=Recovery.DROP_ATTACHMENTS
            )
            rejection.provider_status, rejection.provider_body = error.provider_status, error.provider_body
            raise rejection from None
        return parse_reply(await read_body(response), _UploadReply).id


def encode_upload_form(name: str, mime: str, data: bytes) -> tuple[dict[str, str], bytes]:
    """The headers and the body of an upload request."""
    form = httpx.Request("POST", "/", data={"purpose": "general"}, files={"file": (name, data, mime)})
    return {"content-type": form.headers["content-type"]}, form.read()


def _hash_upload(upload: Upload) -> bytes:
    digest = hashlib.sha256(upload.mime.encode())
    digest.update(upload.data)
    return digest.digest()
