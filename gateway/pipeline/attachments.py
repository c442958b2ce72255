"""Getting attachments into a form that the route takes: a URL fetched, a file id looked up, a picture converted.

Admission names those that need it, and runs again on the result.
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
from gateway.handlers.native_gigachat.files import FileStore
from gateway.providers.normalize.media import omitted_note, read_data_url
from gateway.routing.rejected_parts import with_media_replaced
from gateway.transport.fetch import Fetcher, FetchError

MAX_FETCHED = 20
MAX_FILE = 40 * MEGABYTE
MAX_TOTAL = 80 * MEGABYTE

_MIME = re.compile(r"[\w.+-]+/[\w.+-]+")
# An agent resends a picture on every turn.
_converted: LRUCache[bytes, str] = LRUCache(64 * MEGABYTE, lambda url: len(url) + 256)

# The caller's files, if there is a GigaChat route to hold any, and whether that is the selected route.
FindShelf = Callable[[], tuple[FileStore, bool] | None]


class _Unusable(Exception):
    """Its text says why."""


async def resolve_attachments(turn: Turn, wanted: Sequence[Media], fetcher: Fetcher, shelf: FindShelf) -> Turn:
    gathering = _Gathering(fetcher, shelf, [*turn.unsupported_fields])
    new_input = NewInput(turn)
    got: dict[Media, Media | Text] = {}
    # The newest first: if the limits are met, it is the oldest that are left out.
    for media in reversed(wanted):
        try:
            got[media] = await gathering.usable(media)
        except _Unusable as why:
            if new_input.must_resolve(media):
                raise invalid(media.path, str(why)) from None
            gathering.unsupported_fields.append(UnsupportedField(media.path, rules.MEDIA_LEFT_OUT))
            got[media] = omitted_note(media, str(why))

    return replace(
        with_media_replaced(turn, lambda media: got.get(media, media)), unsupported_fields=gathering.unsupported_fields
    )


class _Gathering:
    def __init__(self, fetcher: Fetcher, shelf: FindShelf, asides: list[UnsupportedField]) -> None:
        self.unsupported_fields = asides
        self._fetcher = fetcher
        self._shelf = shelf
        self._count = 0
        self._room = MAX_TOTAL

    async def usable(self, media: Media) -> Media:
        self._count += 1
        if self._count > MAX_FETCHED:
            raise _Unusable(f"Only {MAX_FETCHED} attachments of a request are fetched or converted.")
        if media.url is None:
            return await self._from_shelf(media)
        return await (self._converted(media) if media.is_inline else self._fetched(media, media.url))

    async def _fetched(self, media: Media, url: str) -> Media:
        try:
            mime, data = await self._fetcher.fetch(url, min(MAX_FILE, self._room))
        except FetchError as error:
            raise _Unusable(f"The URL was not fetched: {error}. Send the file as a data URL.") from None
        self._room -= len(data)
        name = media.filename or urlsplit(url).path.rpartition("/")[2]
        return replace(media, url=_data_url(mime if _MIME.fullmatch(mime) else "", data), filename=name)

    async def _from_shelf(self, media: Media) -> Media:
        missing = _Unusable("There is no file with that id. Upload it to /files, or send it as a data URL.")
        if (found := self._shelf()) is None:
            raise missing
        shelf, is_selected = found
        try:
            file = await shelf.find(media.file_id or "")
        except GatewayError as error:
            raise missing if error.code is ErrorCode.NOT_FOUND else error from None
        if is_selected:
            return replace(media, kind=file.kind, filename=media.filename or file.filename, verified=True)
        if file.bytes > self._room:
            raise _Unusable(f"The files of one request may come to {MAX_TOTAL // MEGABYTE} MB.")
        self._room -= file.bytes
        return replace(media, url=_data_url("", await shelf.content(file)), file_id=None, filename=file.filename)

    async def _converted(self, media: Media) -> Media:
        from gateway.pipeline.images import convert  # Pillow is slow to import, and most requests need none.

        _, data, _ = read_data_url(media)
        digest = hashlib.sha256(data).digest()
        if (url := _converted.get(digest)) is None:
            try:
                url = _data_url(*await asyncio.to_thread(convert, data))
            except ValueError as error:
                raise _Unusable(f"The picture could not be converted for this route: {error}.") from None
            _converted.put(digest, url)
        self.unsupported_fields.append(UnsupportedField(media.path, rules.MEDIA_CONVERTED))
        return replace(media, url=url)


def _data_url(mime: str, data: bytes) -> str:
    return f"data:{mime};base64,{base64.b64encode(data).decode()}"
