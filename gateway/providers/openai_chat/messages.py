"""A history as Chat Completions messages."""

import re

from gateway.core import rules
from gateway.core.turn import Text
from gateway.providers.normalize.conversation import (
    Attachment,
    CallWithResult,
    Content,
    Conversation,
    ModelTurn,
    Reasoning,
    UserTurn,
    attachments_of,
    legal_call_id,
)
from gateway.providers.normalize.labels import escape_user_text, with_file_names
from gateway.providers.openai_chat import rules as own_rules
from gateway.providers.openai_chat.state import StatePayload, merged, unpack_state
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.provider import TEXT_TYPES
from gateway.providers.openai_common.request import Json, is_image, replace_foreign_file, url_of
from gateway.providers.plan_builder import PlanBuilder

AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}

# The ids that a server takes, and the length of one that we make for it.
_CALL_IDS = {
    "plain": (re.compile(r"[A-Za-z0-9_-]{1,40}"), 24),
    "loose": (re.compile(r"[A-Za-z0-9_.:-]{1,64}"), 24),
    "nine": (re.compile(r"[A-Za-z0-9]{9}"), 9),
}
_NOT_BEFORE_USER = {"any": (), "assistant_after_tool": ("tool",), "alternating": ("tool", "user")}


class Messages:
    def __init__(self, builder: PlanBuilder, traits: Traits) -> None:
        self._builder = builder
        self._traits = traits
        self._messages: list[Json] = []

    def of(self, system: str, conversation: Conversation) -> list[Json]:
        if self._traits.ends_with_user or not conversation.turns:
            conversation.end_with_user(self._builder)
        if self._traits.role_order == "alternating" and isinstance(conversation.turns[0], ModelTurn):
            self._builder.apply(own_rules.ROLE_ORDER)
            self._add_user([Text("Begin.")])
        for turn in conversation.turns:
            if isinstance(turn, UserTurn):
                self._add_user(turn.parts, turn.role, turn.name)
            else:
                self._add_assistant(turn)
                self._add_results(turn.calls)
        return [{"role": "system", "content": system}, *self._messages] if system else self._messages

    def _add_user(self, content: list[Content], role: str = "user", name: str | None = None) -> None:
        if self._messages and self._messages[-1]["role"] in _NOT_BEFORE_USER[self._traits.role_order]:
            # Joining the two would change a message that the server has cached.
            self._builder.apply(own_rules.ROLE_ORDER)
            self._messages.append({"role": "assistant", "content": "Understood."})
        content = [replace_foreign_file(part, self._builder, images_by_id=False) for part in content]
        parts = [self._part(part) for part in with_file_names(content, _carries_its_name)]
        # Some templates take only a string.
        texts = [part["text"] for part in parts if part["type"] == "text"]
        message = {"role": role, "content": "\n".join(texts) if len(texts) == len(parts) else parts}
        self._messages.append({**message, "name": name} if name else message)

    def _add_assistant(self, turn: ModelTurn) -> None:
        text = "\n\n".join([part.text for part in turn.parts if isinstance(part, Text)])
        message: Json = {"role": "assistant", "content": text}
        if turn.name:
            message["name"] = turn.name
        if turn.calls:
            message["tool_calls"] = [
                {"id": self._id(use), "type": "function", "function": {"name": use.name, "arguments": use.arguments}}
                for use in turn.calls
            ]
        if self._traits.reasoning_required:
            message["reasoning_content"] = ""
        if pasts := self._pasts(turn):
            message |= _reasoning_fields(pasts, text)
        self._messages.append(message)

    def _add_results(self, uses: list[CallWithResult]) -> None:
        files: list[Content] = []
        for use in uses:
            text = use.text
            # Only a user's message can carry a file.
            if attachments := attachments_of(use.result):
                files += (Text(f"What {use.name} returned:"), *attachments)
                text = text or "The file follows in the next message."
            self._messages.append({"role": "tool", "tool_call_id": self._id(use), "content": text})
        if files:
            self._add_user(files)

    def _id(self, use: CallWithResult) -> str:
        return legal_call_id(use.id, *_CALL_IDS[self._traits.call_ids])

    def _pasts(self, turn: ModelTurn) -> list[StatePayload]:
        thoughts = [part for part in turn.parts if isinstance(part, Reasoning)]
        pasts = []
        for thought in thoughts:
            if thought.state is None or not self._traits.replay_reasoning:
                continue
            if past := unpack_state(thought.state):
                pasts.append(past)
            else:
                self._builder.apply(rules.FOREIGN_STATE)
        # A client may send the text apart from the state that holds it too.
        if not pasts and any(thought.text or thought.state for thought in thoughts):
            self._builder.apply(rules.PAST_REASONING)
        return pasts

    def _part(self, part: Content) -> Json:
        if isinstance(part, Text):
            return {"type": "text", "text": part.text}
        if is_image(part):
            return {"type": "image_url", "image_url": {"url": url_of(part), **self._detail(part)}}
        if part.mime in AUDIO_FORMATS:
            return {"type": "input_audio", "input_audio": {"data": part.base64, "format": AUDIO_FORMATS[part.mime]}}
        if part.source.detail not in (None, "auto"):
            self._builder.apply(rules.MEDIA_DETAIL)
        if part.data is None:
            return {"type": "file", "file": {"file_id": part.source.file_id}}
        if part.mime in TEXT_TYPES:
            # A file part takes only a PDF.
            heading = f"The file {part.source.filename}:" if part.source.filename else "A file:"
            return {"type": "text", "text": escape_user_text(f"{heading}\n{part.data.decode('utf-8-sig')}")}
        return {"type": "file", "file": {"filename": part.source.filename or "file.pdf", "file_data": url_of(part)}}

    def _detail(self, image: Attachment) -> Json:
        detail = image.source.detail
        if self._traits.image_detail and detail in ("low", "high"):
            return {"detail": detail}
        if detail not in (None, "auto"):
            self._builder.apply(rules.MEDIA_DETAIL)
        return {}


def _carries_its_name(file: Attachment) -> bool:
    return file.kind == "document" and file.data is not None


def _reasoning_fields(pasts: list[StatePayload], answer: str) -> Json:
    if details := merged(detail for past in pasts for detail in past.details):
        return {"reasoning_details": details}
    text = "".join([past.text for past in pasts])
    match pasts[0].place:
        case "thinking":
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": text}]}
            return {"content": [thinking, {"type": "text", "text": answer}] if answer else [thinking]}
        case "tags":
            return {"content": f"<think>{text}</think>{answer}"}
        case field:
            return {field: text}
