"""Converts a conversation to Responses input items. They have no ids, which OpenAI rejects with `store: false`."""

import re
from collections.abc import Iterator

from gateway.core import rules
from gateway.core.turn import Text, ToolCallKind
from gateway.providers.normalize.conversation import (
    Attachment,
    CallWithResult,
    Content,
    ModelTurn,
    Reasoning,
    UserTurn,
    attachments_of,
    to_accepted_call_id,
)
from gateway.providers.normalize.labels import insert_file_name_lines
from gateway.providers.openai_common.request import Json, attachment_url, is_image, replace_or_refuse_unusable_file_id
from gateway.providers.openai_responses.models import Traits
from gateway.providers.openai_responses.state import StatePayload, unpack_state
from gateway.providers.planning_state import PlanningState

_CALL_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_PHASES = ("commentary", "final_answer")
# OpenAI detects a file's type from its name.
_SUFFIXES = {"text/plain": "txt", "text/markdown": "md"}


class InputItemsBuilder:
    def __init__(self, planning: PlanningState, traits: Traits) -> None:
        self._planning = planning
        self._traits = traits

    def build(self, turns: list[UserTurn | ModelTurn]) -> Iterator[Json]:
        for turn in turns:
            if isinstance(turn, ModelTurn):
                yield from self._encode_assistant_items(turn)
                yield from map(self._encode_tool_call_output, turn.calls)
            elif turn.compaction:
                yield {"type": "compaction", "encrypted_content": turn.compaction}
            else:
                yield {"type": "message", "role": turn.role, "content": self._encode_content(turn.parts)}

    def _encode_assistant_items(self, turn: ModelTurn) -> list[Json]:
        items: list[Json] = []
        thoughts: list[tuple[int, StatePayload, str]] = []
        has_text_without_state = False
        for part in turn.parts:
            if isinstance(part, Text):
                phase = {"phase": part.phase} if part.phase in _PHASES else {}
                items.append({"type": "message", "role": "assistant", "content": part.text, **phase})
            elif isinstance(part, CallWithResult):
                items.append(self._encode_tool_call(part))
            elif (state := self._unpack_state_or_report(part)) is None:
                has_text_without_state |= bool(part.text)
            elif state.search:
                items.append({"type": "web_search_call", "status": "completed", "action": state.search})
            else:
                thoughts.append((len(items), state, part.text))
        # A client may send the reasoning text separately from the state that also contains it. Nothing is lost then.
        if has_text_without_state and not thoughts:
            self._planning.apply_rule(rules.PAST_REASONING)
        return self._insert_reasoning(items, thoughts) if thoughts else items

    def _insert_reasoning(self, items: list[Json], thoughts: list[tuple[int, StatePayload, str]]) -> list[Json]:
        """Put each reasoning item before the item that originally followed it. If that item is gone, drop it."""
        result: list[Json] = []
        copied = 0
        for position, state, summary in thoughts:
            # Also look at the neighbours: a Chat Completions client sends the text, then the state, then the calls.
            candidates = (index for index in (position, position - 1, position + 1) if copied <= index < len(items))
            index = next((index for index in candidates if items[index]["type"] == state.before), None)
            if index is None or not self._traits.replay_reasoning:
                self._planning.apply_rule(rules.PAST_REASONING)
                continue
            result += (*items[copied:index], *_encode_reasoning_items(state, summary), items[index])
            copied = index + 1
        return result + items[copied:]

    def _unpack_state_or_report(self, thought: Reasoning) -> StatePayload | None:
        if thought.state is None:
            return None
        state = unpack_state(thought.state)
        if state is None:
            self._planning.apply_rule(rules.FOREIGN_STATE)
        return state

    def _is_custom_tool_call(self, call: CallWithResult) -> bool:
        return self._traits.custom_tools and call.source.kind is ToolCallKind.FREEFORM

    def _encode_tool_call(self, call: CallWithResult) -> Json:
        call_fields = {"call_id": to_accepted_call_id(call.id, _CALL_ID), "name": call.name}
        if self._is_custom_tool_call(call):
            return {"type": "custom_tool_call", **call_fields, "input": call.source.arguments}
        return {"type": "function_call", **call_fields, "arguments": call.arguments}

    def _encode_tool_call_output(self, call: CallWithResult) -> Json:
        return {
            "type": "custom_tool_call_output" if self._is_custom_tool_call(call) else "function_call_output",
            "call_id": to_accepted_call_id(call.id, _CALL_ID),
            "output": self._encode_content(call.result) if attachments_of(call.result) else call.text,
        }

    def _encode_content(self, content: list[Content]) -> list[Json]:
        content = [replace_or_refuse_unusable_file_id(part, self._planning, images_by_id=True) for part in content]
        return [self._encode_part(part) for part in insert_file_name_lines(content, _is_sent_with_filename)]

    def _encode_part(self, part: Content) -> Json:
        if isinstance(part, Text):
            return {"type": "input_text", "text": part.text}
        source = part.source
        if is_image(part):
            location = {"file_id": source.file_id} if source.file_id else {"image_url": attachment_url(part)}
            return {"type": "input_image", **location, "detail": source.detail or "auto"}
        if part.mime:
            suffix = _SUFFIXES.get(part.mime) or part.mime.partition("/")[2]
            location = {"filename": source.filename or f"file.{suffix}", "file_data": attachment_url(part)}
        else:
            location = {"file_id": source.file_id} if source.file_id else {"file_url": source.url}
        return {
            "type": "input_file",
            **location,
            **({} if source.detail in (None, "auto") else {"detail": source.detail}),
        }


def _is_sent_with_filename(file: Attachment) -> bool:
    return file.mime is not None and not is_image(file)


def _encode_reasoning_items(state: StatePayload, summary: str) -> Iterator[Json]:
    for thought in state.thoughts:
        if thought.encrypted:
            summary_parts, summary = [{"type": "summary_text", "text": summary}] if summary else [], ""
            yield {"type": "reasoning", "summary": summary_parts, "encrypted_content": thought.encrypted}
        else:
            content = [{"type": "reasoning_text", "text": thought.text}]
            yield {"type": "reasoning", **({"id": thought.id} if thought.id else {}), "summary": [], "content": content}
