"""Uploaded and generated files, and the rules for attaching them."""

import time
import uuid
from dataclasses import dataclass, field

from ..exchange import require
from ..seen import Media

MB = 2**20
_DOCX = "vnd.openxmlformats-officedocument.wordprocessingml.document"
_AUDIO = ("mp3", "mp4", "x-m4a", "wav", "x-wav", "wave", "x-pn-wav", "webm", "x-ogg", "opus")

KINDS = {
    "text/plain": "text",
    **{f"application/{name}": "text" for name in ("pdf", "msword", _DOCX, "epub", "ppt", "pptx", "vnd.ms-excel")},
    **{f"image/{name}": "image" for name in ("jpeg", "png", "tiff", "bmp")},
    **{f"audio/{name}": "audio" for name in _AUDIO},
}
SIZES = {"image": 15 * MB, "audio": 35 * MB, "text": 40 * MB}

# The models that take neither images nor audio, with the status that each gives an image.
TEXT_ONLY = {"GigaChat": 422, "GigaChat-2": 422, "GigaChat-3-Lightning": 500}


@dataclass
class File:
    name: str
    mime: str
    data: bytes = field(repr=False)
    client: str | None  # the X-Client-ID that it was made under
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    created_at: int = field(default_factory=lambda: int(time.time()))

    @property
    def kind(self):
        return KINDS[self.mime]

    def describe(self):
        return {
            "id": self.id,
            "object": "file",
            "bytes": len(self.data),
            "created_at": self.created_at,
            "filename": self.name,
            "purpose": "general",
            "access_policy": "private",
            "modalities": [self.kind],
        }


class Files(dict):
    """Files by id."""

    def add(self, name, mime, data, headers):
        require(mime in KINDS, f"File format {mime} is not supported")
        require(len(data) <= SIZES[KINDS[mime]], "Payload too large", 413)
        file = File(name, mime, data, headers.get("X-Client-ID"))
        self[file.id] = file
        return file

    def visible(self, headers):
        return {id: file for id, file in self.items() if file.client == headers.get("X-Client-ID")}

    def find(self, id, headers):
        file = self.visible(headers).get(id)
        require(file, f"File {id} not found", 404)
        return file

    def attach(self, ids, role, model, headers):
        """The media of one message."""
        files = [self.find(id, headers) for id in ids]
        kinds = [file.kind for file in files]
        require(role == "user" or not files, "Invalid params: only user messages can have attachments", 422)
        require(kinds.count("image") <= 1, "Invalid params: only one image per message is allowed", 422)
        if status := TEXT_ONLY.get(model):
            require("audio" not in kinds, "Model does not support audio", 422)
            message = "Internal Server Error" if status == 500 else "Model does not support image"
            require("image" not in kinds, message, status)
        return [Media(file.mime, file.data) for file in files]


def check_totals(media):
    heavy = [item for item in media if KINDS[item.mime] != "text"]
    images = sum(KINDS[item.mime] == "image" for item in heavy)
    require(images <= 10, "Invalid params: no more than 10 images per request are allowed", 422)
    require(sum(len(item.data) for item in heavy) < 80 * MB, "Payload too large", 413)
