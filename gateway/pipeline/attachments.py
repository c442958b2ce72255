"""Prepares attachments for the route: downloads a URL, looks up a file id, or converts an image.

Admission lists the attachments that need this, and then runs again on the result.
"""

import asyncio
import base64
import hashlib
import re
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace

from gateway.core import rules
from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.core.lru import LRUCache
from gateway.core.new_input import NewInput
from gateway.core.settings import MEGABYTE
from gateway.core.turn import Media, Text, Turn, UnsupportedField
from gateway.core.turn_parts import with_media_replaced
from gateway.handlers.native_gigachat.files import FileStore
from gateway.providers.normalize.media import omitted_attachment_note, read_data_url
from gateway.transport.fetch import Fetcher, FetchError

MAX_FETCHED = 20
MAX_FILE = 40 * MEGABYTE
MAX_TOTAL = 80 * MEGABYTE

_MIME = re.compile(r"[\w.+-]+/[\w.+-]+")
# An agent resends an image on every turn.
_converted_images: LRUCache[bytes, str] = LRUCache(64 * MEGABYTE, lambda url: len(url) + 256)

# The caller's files, if there is a GigaChat route to hold any, and whether that is the selected route.
FindFileStore = Callable[[], tuple[FileStore, bool] | None]


class _AttachmentError(Exception):
    """The attachment cannot be used. The message gives the cause."""


async def resolve_attachments(
    turn: Turn, pending: Sequence[Media], fetcher: Fetcher, find_store: FindFileStore
) -> Turn:
    resolver = _AttachmentResolver(fetcher, find_store, [*turn.unsupported_fields])
    new_input = NewInput(turn)
    resolved: dict[Media, Media | Text] = {}
    # Newest first, so that the oldest are left out if a limit is reached.
    for media in reversed(pending):
        try:
            resolved[media] = await resolver.resolve(media)
        except _AttachmentError as error:
            if new_input.refuses_if_unreadable(media):
                raise invalid(media.path, str(error)) from None
            resolver.unsupported_fields.append(UnsupportedField(media.path, rules.MEDIA_LEFT_OUT))
            resolved[media] = omitted_attachment_note(media, str(error))

    return replace(
        with_media_replaced(turn, lambda media: resolved.get(media, media)),
        unsupported_fields=resolver.unsupported_fields,
    )


class _AttachmentResolver:
    def __init__(self, fetcher: Fetcher, find_store: FindFileStore, unsupported_fields: list[UnsupportedField]) -> None:
        self.unsupported_fields = unsupported_fields
        self._fetcher = fetcher
        self._find_store = find_store
        self._count = 0
        self._bytes_left = MAX_TOTAL

    async def resolve(self, media: Media) -> Media:
        self._count += 1
        if self._count > MAX_FETCHED:
            raise _AttachmentError(f"Only {MAX_FETCHED} attachments of a request are fetched or converted.")
        if media.url is None:
            return await self._load_stored_file(media)
        return await (self._convert_image(media) if media.is_inline else self._download_url(media, media.url))

    async def _download_url(self, media: Media, url: str) -> Media:
        try:
            mime, data = await self._fetcher.fetch(url, min(MAX_FILE, self._bytes_left))
        except FetchError as error:
            raise _AttachmentError(f"The URL was not fetched: {error}. Send the file as a data URL.") from None
        self._bytes_left -= len(data)
        name = media.filename or urlsplit(url).path.rpartition("/")[2]
        return replace(media, url=_to_data_url(mime if _MIME.fullmatch(mime) else "", data), filename=name)

    async def _load_stored_file(self, media: Media) -> Media:
        missing = _AttachmentError("There is no file with that id. Upload it to /files, or send it as a data URL.")
        if (found := self._find_store()) is None:
            raise missing
        store, is_selected = found
        try:
            file = await store.find(media.file_id or "")
        except GatewayError as error:
            raise missing if error.code is ErrorCode.NOT_FOUND else error from None
        if is_selected:
            return replace(media, kind=file.kind, filename=media.filename or file.filename, verified=True)
        if file.bytes > self._bytes_left:
            raise _AttachmentError(
                f"The files of one request exceed {MAX_TOTAL // MEGABYTE} MB in total. Send fewer files."
            )
        self._bytes_left -= file.bytes
        return replace(media, url=_to_data_url("", await store.download(file)), file_id=None, filename=file.filename)

    async def _convert_image(self, media: Media) -> Media:
        from gateway.pipeline.images import convert  # Pillow is slow to import, and most requests need none.

        _, data, _ = read_data_url(media)
        digest = hashlib.sha256(data).digest()
        if (url := _converted_images.get(digest)) is None:
            try:
                url = _to_data_url(*await asyncio.to_thread(convert, data))
            except ValueError as error:
                raise _AttachmentError(f"The picture could not be converted for this route: {error}.") from None
            _converted_images.put(digest, url)
        self.unsupported_fields.append(UnsupportedField(media.path, rules.MEDIA_CONVERTED))
        return replace(media, url=url)


def _to_data_url(mime: str, data: bytes) -> str:
    return f"data:{mime};base64,{base64.b64encode(data).decode()}"
