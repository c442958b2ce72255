"""Putting the bytes of a URL in its place, for a provider that fetches none."""

import base64
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace

from gateway.core import rules
from gateway.core.errors import invalid
from gateway.core.settings import MEGABYTE
from gateway.core.turn import Aside, Media, Message, Part, Result, Text, Turn
from gateway.providers.lowering.media import left_out
from gateway.transport.fetch import Fetcher, FetchError

MAX_URLS = 20
MAX_FILE = 40 * MEGABYTE
MAX_TOTAL = 80 * MEGABYTE

_MIME = re.compile(r"[\w.+-]+/[\w.+-]+")


async def with_fetched(turn: Turn, wanted: Sequence[Media], fetcher: Fetcher) -> Turn:
    fresh = turn.messages[-1].parts
    got: dict[Media, Media | Text] = {}
    room, asides = MAX_TOTAL, [*turn.asides]
    # The newest first: if the limits are met, it is the oldest that are left out.
    for count, media in enumerate(reversed(wanted), 1):
        try:
            if count > MAX_URLS:
                raise FetchError(f"a request may name only {MAX_URLS} URLs")
            mime, data = await fetcher.fetch(media.url or "", min(MAX_FILE, room))
        except FetchError as error:
            why = f"The URL was not fetched: {error}. Send the file as a data URL."
            if media in fresh:
                raise invalid(media.path, why) from None
            asides.append(Aside(media.path, rules.MEDIA_LEFT_OUT))
            got[media] = left_out(media, why)
        else:
            room -= len(data)
            url = f"data:{mime if _MIME.fullmatch(mime) else ''};base64,{base64.b64encode(data).decode()}"
            got[media] = replace(
                media, url=url, filename=media.filename or urlsplit(media.url or "").path.split("/")[-1]
            )

    def filled(part: Part) -> Part:
        if isinstance(part, Result):
            return replace(
                part, content=[got.get(each, each) if isinstance(each, Media) else each for each in part.content]
            )
        return got.get(part, part) if isinstance(part, Media) else part

    messages = [Message(message.role, list(map(filled, message.parts)), message.path) for message in turn.messages]
    return replace(turn, messages=messages, asides=asides)
