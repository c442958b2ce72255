"""Whether a route can take an attachment, and in what form."""

import binascii
from collections.abc import Mapping
from mimetypes import MimeTypes
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from gateway.core.errors import invalid, unsupported
from gateway.core.profile import Feature
from gateway.core.settings import MEGABYTE
from gateway.core.turn import Media, MediaKind, Text
from gateway.providers.draft import Draft
from gateway.providers.lowering.conversation import Attachment, Content

_SAME_TYPE = {
    "image/jpg": "image/jpeg",
    "audio/mp3": "audio/mpeg",
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
}


class MediaRules(Struct, frozen=True):
    types: Mapping[str, int]  # Each MIME type that the provider takes, with its largest size in bytes.
    urls: frozenset[MediaKind] = frozenset()  # The kinds that it fetches by itself.
    file_ids: bool = False


def attach(media: Media, accepted: MediaRules, draft: Draft) -> Content:
    """Raises if the route cannot take it. The caller decides if that refuses the request."""
    if media.url and media.url[:5].lower() == "data:":
        return _inline(media, media.url, accepted, draft)
    draft.require(Feature(media.kind), media.path)
    if media.url is None:
        if not accepted.file_ids:
            raise unsupported(media.path, "This route takes no file ids. Send the file as a data URL.")
    elif not media.url.lower().startswith(("http://", "https://")):
        raise invalid(media.path, "Give a data URL, or an http or https URL.")
    elif media.kind not in accepted.urls:
        draft.fetches.append(media)
        return Text("(not fetched yet)")
    return Attachment(media)


def left_out(media: Media, why: str) -> Text:
    return Text(f"[An attachment ({media.kind}) was left out. {why}]")


def _inline(media: Media, url: str, accepted: MediaRules, draft: Draft) -> Attachment:
    header, _, payload = url.partition(",")
    mime, *parameters = (word.strip() for word in header[5:300].lower().split(";"))
    if mime in ("", "application/octet-stream"):
        mime = MimeTypes().guess_type(media.filename or "")[0] or mime
    mime = _SAME_TYPE.get(mime, mime)
    # A picture may come as a file, so its type says what it is.
    draft.require(Feature(kind_of(mime) if mime in accepted.types else media.kind), media.path)
    limit = accepted.types.get(mime)
    if limit is None:
        raise unsupported(media.path, f"This route takes only these types: {', '.join(accepted.types)}.")
    if "base64" in parameters:
        data, payload = _decoded(payload, media.path)
    else:
        data = unquote_to_bytes(payload)
        payload = binascii.b2a_base64(data, newline=False).decode()
    if not data:
        raise invalid(media.path, "The file is empty.")
    if len(data) > limit:
        raise unsupported(media.path, f"The file is larger than this route's {limit // MEGABYTE} MB for {mime}.")
    return Attachment(media, mime, data, payload)


def kind_of(mime: str) -> MediaKind:
    return "image" if mime.startswith("image/") else "audio" if mime.startswith("audio/") else "document"


def _decoded(payload: str, path: str) -> tuple[bytes, str]:
    if "\n" in payload or " " in payload:
        payload = "".join(payload.split())  # The `base64` command wraps its lines.
    payload += "=" * (-len(payload) % 4)
    try:
        return binascii.a2b_base64(payload, strict_mode=True), payload
    except ValueError:
        raise invalid(path, "The data URL does not hold valid base64.") from None
