"""Whether a route can take an attachment, and in what form."""

import binascii
import functools
import re
from collections.abc import Mapping
from mimetypes import MimeTypes
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from gateway.core.errors import invalid, unsupported
from gateway.core.profile import Feature
from gateway.core.settings import MEGABYTE
from gateway.core.turn import Media, MediaKind, Text
from gateway.providers.normalize.conversation import Attachment, Content, media_kind_of
from gateway.providers.normalize.labels import file_line
from gateway.providers.normalize.text_files import is_text, to_utf8
from gateway.providers.planning_state import PlanningState

_MIME_ALIASES = {
    "image/jpg": "image/jpeg",
    "audio/mp3": "audio/mpeg",
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
}
_CONVERTIBLE = frozenset({"image/webp", "image/gif", "image/bmp", "image/tiff"})
_OFFICE = "application/vnd.openxmlformats-officedocument"
_TYPES_BY_EXTENSION = {
    ".webp": "image/webp",
    ".md": "text/markdown",
    ".m4a": "audio/mp4",
    ".ogg": "audio/ogg",
    ".epub": "application/epub+zip",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
}
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PLACEHOLDER = Text("(not downloaded yet)")  # Never sent: the plan is built again after the download.


class MediaRules(Struct, frozen=True):
    types: Mapping[str, int]  # Each MIME type that the provider takes, with its largest size in bytes.
    urls: frozenset[MediaKind] = frozenset()  # The kinds that it fetches by itself.
    file_ids: bool = False  # It accepts the ids of files that were uploaded to it directly.
    max_images: int = 500  # In one request.
    max_total: int = 70 * MEGABYTE
    needs_utf8: bool = True  # False if the provider stores a text file as it is and reads it by itself.


def convert_attachment(media: Media, accepted: MediaRules, planning: PlanningState) -> Content:
    """Raises if the route cannot accept the attachment. The caller decides whether to refuse the request."""
    if media.is_inline:
        return _convert_data_url(media, accepted, planning)
    planning.require_feature(Feature(media.kind), media.path)
    if media.url is None:
        is_ready = media.verified or (accepted.file_ids and not is_gateway_file_id(media.file_id or ""))
    elif media.url.lower().startswith(("http://", "https://")):
        is_ready = media.kind in accepted.urls
    else:
        raise invalid(media.path, "Give a data URL, or an http or https URL.")
    if is_ready:
        return Attachment(media)
    planning.pending_downloads.append(media)
    return _PLACEHOLDER


def omitted_attachment_note(media: Media, reason: str) -> Text:
    """The note for the model. It is the same on every turn, so that the upstream prefix does not change."""
    name = f"{file_line(media.filename)} " if media.filename else ""
    return Text(
        f"{name}[An attachment ({media.kind}) was left out, so you cannot see it. {reason} "
        "Do not guess what it contains. If you need it, tell the user that you could not see it.]"
    )


def is_gateway_file_id(file_id: str) -> bool:
    """Whether the id has the format of the ids from `/files`, which are GigaChat's file ids."""
    return bool(_UUID.fullmatch(file_id))


def mime_type_of(declared: str, filename: str | None) -> str:
    """The standard name of the MIME type. If no type was declared, it is guessed from the file name."""
    mime = declared.partition(";")[0].strip().lower()
    if mime in ("", "application/octet-stream"):
        mime = _mime_types_by_extension().guess_type(f"file.{(filename or '').rpartition('.')[2]}")[0] or mime
    return _MIME_ALIASES.get(mime, mime)


def read_data_url(media: Media) -> tuple[str, bytes, str]:
    """Returns the MIME type, the bytes, and the bytes as base64 without whitespace."""
    header, _, payload = (media.url or "").partition(",")
    mime = mime_type_of(header[5:300], media.filename)
    if not header[-300:].rstrip().lower().endswith("base64"):
        data = unquote_to_bytes(payload)
        return mime, data, binascii.b2a_base64(data, newline=False).decode()
    if "\n" in payload or " " in payload:
        payload = "".join(payload.split())  # The `base64` command wraps its lines.
    payload += "=" * (-len(payload) % 4)
    try:
        return mime, binascii.a2b_base64(payload, strict_mode=True), payload
    except ValueError:
        raise invalid(media.path, "The data URL does not contain valid base64.") from None


def check_type_and_get_size_limit(mime: str, accepted: MediaRules, path: str) -> int:
    if mime not in accepted.types:
        raise unsupported(path, f"This route accepts only these file types: {', '.join(accepted.types)}.")
    return accepted.types[mime]


def refuse_empty_or_too_large(data: bytes, limit: int, path: str) -> None:
    if not data:
        raise invalid(path, "The file is empty. Remove it, or send its content.")
    if len(data) > limit:
        raise unsupported(
            path,
            f"The file is larger than the {limit / MEGABYTE:g} MB that this route accepts for its type. "
            "Send a smaller file, or split it.",
        )


def _convert_data_url(media: Media, accepted: MediaRules, planning: PlanningState) -> Content:
    mime, data, payload = read_data_url(media)
    if media.kind == "image" or media_kind_of(mime) == "image":
        # Browsers save WebP images under any extension, and providers reject an image with a wrong MIME type.
        mime = next((actual for actual, signature in _SIGNATURES.items() if signature.match(data)), mime)
    convertible = mime in _CONVERTIBLE and mime not in accepted.types and "image/png" in accepted.types
    # An image may be sent as a file, so the MIME type decides which feature is required.
    planning.require_feature(
        Feature(media_kind_of(mime) if convertible or mime in accepted.types else media.kind), media.path
    )
    refuse_empty_or_too_large(
        data, check_type_and_get_size_limit("image/png" if convertible else mime, accepted, media.path), media.path
    )
    if convertible:
        planning.pending_downloads.append(media)
        return _PLACEHOLDER
    if accepted.needs_utf8 and is_text(mime):
        header = (media.url or "")[:300].partition(",")[0]
        if (text := to_utf8(data, header, media.path)) != data:
            data, payload = text, binascii.b2a_base64(text, newline=False).decode()
    return Attachment(media, mime, data, payload)


@functools.cache
def _mime_types_by_extension() -> MimeTypes:
    # Python's own table and not the machine's, so that every replica agrees.
    types = MimeTypes()
    for extension, mime in _TYPES_BY_EXTENSION.items():
        types.add_type(mime, extension)
    return types
