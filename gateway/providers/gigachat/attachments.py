"""Attachments within GigaChat's limits: the types and sizes that it takes, and how many in one request."""

from gateway.core.settings import MEGABYTE
from gateway.core.turn import MediaKind
from gateway.providers.normalize.conversation import media_kind_of
from gateway.providers.normalize.media import MediaRules

_OFFICE = "application/vnd.openxmlformats-officedocument"
# GigaChat has its own names for some MIME types, and reads every text format as text/plain.
_GIGACHAT_TYPES = {
    **dict.fromkeys(("text/markdown", "text/csv", "application/json"), "text/plain"),
    "application/epub+zip": "application/epub",
    "application/vnd.ms-powerpoint": "application/ppt",
    f"{_OFFICE}.presentationml.presentation": "application/pptx",
    f"{_OFFICE}.spreadsheetml.sheet": "application/vnd.ms-excel",
    "audio/mpeg": "audio/mp3",
    "audio/ogg": "audio/x-ogg",
}
_TYPES = (
    *(f"image/{name}" for name in ("png", "jpeg", "tiff", "bmp")),
    *(f"audio/{name}" for name in ("wav", "mp4", "x-m4a", "x-pn-wav", "webm", "opus")),
    "text/plain",
    "application/pdf",
    "application/msword",
    f"{_OFFICE}.wordprocessingml.document",
    *_GIGACHAT_TYPES,
    *_GIGACHAT_TYPES.values(),
)
SIZES: dict[MediaKind, int] = {"image": 15 * MEGABYTE, "audio": 35 * MEGABYTE, "document": 40 * MEGABYTE}

MEDIA = MediaRules(
    {mime: SIZES[media_kind_of(mime)] for mime in _TYPES}, max_images=10, max_total=80 * MEGABYTE - 1, needs_utf8=False
)


def gigachat_mime_type(mime: str) -> str:
    return _GIGACHAT_TYPES.get(mime, mime)
