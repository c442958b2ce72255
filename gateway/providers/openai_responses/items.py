"""A history as input items. They have no ids: with nothing stored, an id can only be refused."""

import re
from collections.abc import Iterator

from gateway.core import rules
from gateway.core.turn import CallKind, Text
from gateway.providers.normalize.conversation import (
    Attachment,
    CallWithResult,
    Content,
    ModelTurn,
    Reasoning,
    UserTurn,
    attachments_of,
    legal_call_id,
)
from gateway.providers.normalize.labels import with_file_names
from gateway.providers.openai_common.request import Json, is_image, replace_foreign_file, url_of
from gateway.providers.openai_responses.models import Traits
from gateway.providers.openai_responses.state import StatePayload, unpack_state
from gateway.providers.plan_builder import PlanBuilder

_CALL_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_PHASES = ("commentary", "final_answer")
# OpenAI tells a file's type by its name.
_SUFFIXES = {"text/plain": "txt", "text/markdown": "md"}


class Items:
    def __init__(self, builder: PlanBuilder, traits: Traits) -> None:
        self._builder = builder
        self._traits = traits

    def of(self, turns: list[UserTurn | ModelTurn]) -> Iterator[Json]:
        for turn in turns:
            if isinstance(turn, ModelTurn):
                yield from self._spoken(turn)
                yield from map(self._output, turn.calls)
            elif turn.compaction:
                yield {"type": "compaction", "encrypted_content": turn.compaction}
            else:
                yield {"type": "message", "role": turn.role, "content": self._content(turn.parts)}

    def _spoken(self, turn: ModelTurn) -> list[Json]:
        items: list[Json] = []
        thoughts: list[tuple[int, StatePayload, str]] = []
        stateless = False
        for part in turn.parts:
            if isinstance(part, Text):
                phase = {"phase": part.phase} if part.phase in _PHASES else {}
                items.append({"type": "message", "role": "assistant", "content": part.text, **phase})
            elif isinstance(part, CallWithResult):
                items.append(self._call(part))
            elif (past := self._past(part)) is None:
                stateless |= bool(part.text)
            elif past.search:
                items.append({"type": "web_search_call", "status": "completed", "action": past.search})
            else:
                thoughts.append((len(items), past, part.text))
        # A client may send the text apart from the state that holds it too.
        if stateless and not thoughts:
            self._builder.apply(rules.PAST_REASONING)
        return self._with_thoughts(items, thoughts) if thoughts else items

    def _with_thoughts(self, items: list[Json], thoughts: list[tuple[int, StatePayload, str]]) -> list[Json]:
        """Each goes before the item that it led to, even if the client has moved it. Without that item it is lost."""
        placed: list[Json] = []
        taken = 0
        for place, past, summary in thoughts:
            # A Chat Completions client has the text, then the state, then the calls.
            near = (at for at in (place, place - 1, place + 1) if taken <= at < len(items))
            at = next((at for at in near if items[at]["type"] == past.before), None)
            if at is None or not self._traits.replay_reasoning:
                self._builder.apply(rules.PAST_REASONING)
                continue
            placed += (*items[taken:at], *_reasoning_items(past, summary), items[at])
            taken = at + 1
        return placed + items[taken:]

    def _past(self, thought: Reasoning) -> StatePayload | None:
        if thought.state is None:
            return None
        past = unpack_state(thought.state)
        if past is None:
            self._builder.apply(rules.FOREIGN_STATE)
        return past

    def _is_custom(self, use: CallWithResult) -> bool:
        return self._traits.custom_tools and use.source.kind is CallKind.FREEFORM

    def _call(self, use: CallWithResult) -> Json:
        named = {"call_id": legal_call_id(use.id, _CALL_ID), "name": use.name}
        if self._is_custom(use):
            return {"type": "custom_tool_call", **named, "input": use.source.arguments}
        return {"type": "function_call", **named, "arguments": use.arguments}

    def _output(self, use: CallWithResult) -> Json:
        return {
            "type": "custom_tool_call_output" if self._is_custom(use) else "function_call_output",
            "call_id": legal_call_id(use.id, _CALL_ID),
            "output": self._content(use.result) if attachments_of(use.result) else use.text,
        }

    def _content(self, content: list[Content]) -> list[Json]:
        content = [replace_foreign_file(part, self._builder, images_by_id=True) for part in content]
        return [self._part(part) for part in with_file_names(content, _carries_its_name)]

    def _part(self, part: Content) -> Json:
        if isinstance(part, Text):
            return {"type": "input_text", "text": part.text}
        source = part.source
        if is_image(part):
            where = {"file_id": source.file_id} if source.file_id else {"image_url": url_of(part)}
            return {"type": "input_image", **where, "detail": source.detail or "auto"}
        if part.mime:
            suffix = _SUFFIXES.get(part.mime) or part.mime.partition("/")[2]
            where = {"filename": source.filename or f"file.{suffix}", "file_data": url_of(part)}
        else:
            where = {"file_id": source.file_id} if source.file_id else {"file_url": source.url}
        return {"type": "input_file", **where, **({} if source.detail in (None, "auto") else {"detail": source.detail})}


def _carries_its_name(file: Attachment) -> bool:
    return file.mime is not None and not is_image(file)


def _reasoning_items(past: StatePayload, summary: str) -> Iterator[Json]:
    for thought in past.thoughts:
        if thought.encrypted:
            shown, summary = [{"type": "summary_text", "text": summary}] if summary else [], ""
            yield {"type": "reasoning", "summary": shown, "encrypted_content": thought.encrypted}
        else:
            content = [{"type": "reasoning_text", "text": thought.text}]
            yield {"type": "reasoning", **({"id": thought.id} if thought.id else {}), "summary": [], "content": content}
