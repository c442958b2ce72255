"""Converts a conversation to Chat Completions messages."""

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
    to_accepted_call_id,
)
from gateway.providers.normalize.labels import escape_user_text, insert_file_name_lines
from gateway.providers.openai_chat import rules as chat_rules
from gateway.providers.openai_chat.state import StatePayload, merge_reasoning_details, unpack_state
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.provider import TEXT_TYPES
from gateway.providers.openai_common.request import Json, attachment_url, is_image, replace_or_refuse_unusable_file_id
from gateway.providers.planning_state import PlanningState

AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}

# For each value of the `call_ids` trait: the pattern of valid ids, and the length of a replacement id.
_CALL_ID_FORMATS = {
    "plain": (re.compile(r"[A-Za-z0-9_-]{1,40}"), 24),
    "loose": (re.compile(r"[A-Za-z0-9_.:-]{1,64}"), 24),
    "nine": (re.compile(r"[A-Za-z0-9]{9}"), 9),
}
_ROLES_NOT_ALLOWED_BEFORE_USER = {"any": (), "assistant_after_tool": ("tool",), "alternating": ("tool", "user")}


class MessagesBuilder:
    def __init__(self, planning: PlanningState, traits: Traits) -> None:
        self._planning = planning
        self._traits = traits
        self._messages: list[Json] = []

    def build(self, system: str, conversation: Conversation) -> list[Json]:
        if self._traits.ends_with_user or not conversation.turns:
            conversation.ensure_ends_with_user_turn(self._planning)
        if self._traits.role_order == "alternating" and isinstance(conversation.turns[0], ModelTurn):
            self._planning.apply_rule(chat_rules.ROLE_ORDER)
            self._add_user_message([Text("Begin.")])
        for turn in conversation.turns:
            if isinstance(turn, UserTurn):
                self._add_user_message(turn.parts, turn.role, turn.name)
            else:
                self._add_assistant_message(turn)
                self._add_tool_results(turn.calls)
        return [{"role": "system", "content": system}, *self._messages] if system else self._messages

    def _add_user_message(self, content: list[Content], role: str = "user", name: str | None = None) -> None:
        if self._messages and self._messages[-1]["role"] in _ROLES_NOT_ALLOWED_BEFORE_USER[self._traits.role_order]:
            # Insert a message, because merging the two would change a prefix that the server has cached.
            self._planning.apply_rule(chat_rules.ROLE_ORDER)
            self._messages.append({"role": "assistant", "content": "Understood."})
        content = [replace_or_refuse_unusable_file_id(part, self._planning, images_by_id=False) for part in content]
        parts = [self._encode_part(part) for part in insert_file_name_lines(content, _is_sent_with_filename)]
        # Some chat templates accept only string content.
        texts = [part["text"] for part in parts if part["type"] == "text"]
        message = {"role": role, "content": "\n".join(texts) if len(texts) == len(parts) else parts}
        self._messages.append({**message, "name": name} if name else message)

    def _add_assistant_message(self, turn: ModelTurn) -> None:
        text = "\n\n".join([part.text for part in turn.parts if isinstance(part, Text)])
        message: Json = {"role": "assistant", "content": text}
        if turn.name:
            message["name"] = turn.name
        states = self._reasoning_states_to_replay(turn)
        extra_content = {call_id: extra for state in states for call_id, extra in state.extra_content.items()}
        if turn.calls:
            message["tool_calls"] = [
                {
                    "id": self._encode_call_id(call),
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                    **({"extra_content": extra_content[call.id]} if call.id in extra_content else {}),
                }
                for call in turn.calls
            ]
        if self._traits.reasoning_required:
            message["reasoning_content"] = ""
        if states := [state for state in states if not state.extra_content]:
            message |= _encode_reasoning_fields(states, text)
        self._messages.append(message)

    def _add_tool_results(self, calls: list[CallWithResult]) -> None:
        files: list[Content] = []
        for call in calls:
            text = call.text
            # Only a user message can contain a file.
            if attachments := attachments_of(call.result):
                files += (Text(f"What {call.name} returned:"), *attachments)
                text = text or "The file follows in the next message."
            self._messages.append({"role": "tool", "tool_call_id": self._encode_call_id(call), "content": text})
        if files:
            self._add_user_message(files)

    def _encode_call_id(self, call: CallWithResult) -> str:
        return to_accepted_call_id(call.id, *_CALL_ID_FORMATS[self._traits.call_ids])

    def _reasoning_states_to_replay(self, turn: ModelTurn) -> list[StatePayload]:
        thoughts = [part for part in turn.parts if isinstance(part, Reasoning)]
        states = []
        for thought in thoughts:
            if thought.state is None or not self._traits.replay_reasoning:
                continue
            if state := unpack_state(thought.state):
                states.append(state)
            else:
                self._planning.apply_rule(rules.FOREIGN_STATE)
        # A client may send the reasoning text separately from the state that also contains it. Nothing is lost then.
        if not states and any(thought.text or thought.state for thought in thoughts):
            self._planning.apply_rule(rules.PAST_REASONING)
        return states

    def _encode_part(self, part: Content) -> Json:
        if isinstance(part, Text):
            return {"type": "text", "text": part.text}
        if is_image(part):
            return {"type": "image_url", "image_url": {"url": attachment_url(part), **self._encode_image_detail(part)}}
        if part.mime in AUDIO_FORMATS:
            return {"type": "input_audio", "input_audio": {"data": part.base64, "format": AUDIO_FORMATS[part.mime]}}
        if part.source.detail not in (None, "auto"):
            self._planning.apply_rule(rules.MEDIA_DETAIL)
        if part.data is None:
            return {"type": "file", "file": {"file_id": part.source.file_id}}
        if part.mime in TEXT_TYPES:
            # A `file` part accepts only PDF.
            heading = f"The file {part.source.filename}:" if part.source.filename else "A file:"
            return {"type": "text", "text": escape_user_text(f"{heading}\n{part.data.decode('utf-8-sig')}")}
        return {
            "type": "file",
            "file": {"filename": part.source.filename or "file.pdf", "file_data": attachment_url(part)},
        }

    def _encode_image_detail(self, image: Attachment) -> Json:
        detail = image.source.detail
        if self._traits.image_detail and detail in ("low", "high"):
            return {"detail": detail}
        if detail not in (None, "auto"):
            self._planning.apply_rule(rules.MEDIA_DETAIL)
        return {}


def _is_sent_with_filename(file: Attachment) -> bool:
    return file.kind == "document" and file.data is not None


def _encode_reasoning_fields(states: list[StatePayload], answer: str) -> Json:
    if details := merge_reasoning_details(detail for state in states for detail in state.details):
        return {"reasoning_details": details}
    text = "".join([state.text for state in states])
    match states[0].place:
        case "thinking":
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": text}]}
            if signature := next((state.signature for state in states if state.signature), None):
                thinking["signature"] = signature
            return {"content": [thinking, {"type": "text", "text": answer}] if answer else [thinking]}
        case "tags":
            return {"content": f"<think>{text}</think>{answer}"}
        case field:
            return {field: text}
