"""Attachments within GigaChat's limits: the types and sizes that it takes, and how many in one request."""

from gateway.core import rules
from gateway.core.plan import Upload
from gateway.core.settings import MEGABYTE
from gateway.core.turn import MediaKind
from gateway.providers.draft import Draft
from gateway.providers.gigachat.rules import OLD_FILE
from gateway.providers.lowering.conversation import Attachment, Conversation, ModelTurn, attachments_of
from gateway.providers.lowering.media import MediaRules, kind_of

MAX_IMAGES = 10
MAX_HEAVY_BYTES = 80 * MEGABYTE - 1  # Of images and audio together.

_OFFICE = "application/vnd.openxmlformats-officedocument"
# GigaChat spells some types in its own way, and reads any kind of text as plain.
_SPELLINGS = {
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
    *_SPELLINGS,
    *_SPELLINGS.values(),
)
_SIZES: dict[MediaKind, int] = {"image": 15 * MEGABYTE, "audio": 35 * MEGABYTE, "document": 40 * MEGABYTE}

MEDIA = MediaRules({mime: _SIZES[kind_of(mime)] for mime in _TYPES})


def spelling_of(mime: str) -> str:
    return _SPELLINGS.get(mime, mime)


class Attachments:
    """Decides from the newest backwards which files fit into the request."""

    def __init__(self, conversation: Conversation, draft: Draft) -> None:
        self.uploads: list[Upload] = []
        self.has_documents = False
        self._draft = draft
        self._left_out: set[int] = set()
        images = weight = 0
        for turn in reversed(conversation.turns):
            for parts in reversed([use.result for use in turn.uses] if isinstance(turn, ModelTurn) else [turn.parts]):
                for attachment in reversed(attachments_of(parts)):
                    kind = kind_of(attachment.mime) if attachment.mime else attachment.source.kind
                    self.has_documents |= kind == "document"
                    images += kind == "image"
                    weight += 0 if kind == "document" else len(attachment.data or b"")
                    if (kind == "image" and images > MAX_IMAGES) or (kind != "document" and weight > MAX_HEAVY_BYTES):
                        self._left_out.add(id(attachment))

    def file_for(self, attachment: Attachment) -> Upload | str | None:
        """What stands for it in a message: an id, or an upload that will give one. None if it does not fit."""
        if id(attachment) in self._left_out:
            self._draft.apply(OLD_FILE)
            return None
        if attachment.source.detail not in (None, "auto"):
            self._draft.apply(rules.MEDIA_DETAIL)
        if attachment.mime is None or attachment.data is None:
            return attachment.source.file_id
        self.uploads.append(Upload(spelling_of(attachment.mime), attachment.data))
        return self.uploads[-1]
