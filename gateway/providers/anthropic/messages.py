"""A conversation as Anthropic's messages. Neighbours of one role are never merged, so no sent message ever changes."""

import re
from typing import Any

from msgspec import Raw

from gateway.core import rules
from gateway.core.turn import Text
from gateway.providers.anthropic.models import TEXT_TYPES
from gateway.providers.anthropic.state import InjectedMessage, ReplayBlocks, unpack
from gateway.providers.normalize.conversation import (
    Attachment,
    CallWithResult,
    Content,
    ModelTurn,
    Reasoning,
    UserTurn,
    legal_call_id,
)
from gateway.providers.normalize.labels import with_file_names
from gateway.providers.plan_builder import PlanBuilder

Json = dict[str, Any]

_CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class Messages:
    def __init__(self, turns: list[UserTurn | ModelTurn], builder: PlanBuilder) -> None:
        self.all: list[Json | InjectedMessage] = []
        self.loop_has_thought: bool | None = None  # Whether the open tool loop, if there is one, began with thinking.
        self._builder = builder
        self._step_ids: set[str] = set()
        for turn in turns:
            if isinstance(turn, UserTurn):
                self.all.append({"role": "user", "content": self._content(turn.parts)})
                self.loop_has_thought = None
                continue
            self._add_spoken(turn)
            if turn.calls:
                self.all.append({"role": "user", "content": [self._result(use) for use in turn.calls]})

    def _add_spoken(self, turn: ModelTurn) -> None:
        asked: str | None = None
        opening: list[Raw] = []
        blocks: list[Json | Raw] = []
        calls: list[Json] = []  # Held back, since a text after a call would part it from its result.
        in_opening, thought_first = True, False
        for part in turn.parts:
            if isinstance(part, Text):
                blocks.append({"type": "text", "text": part.text})
            elif isinstance(part, CallWithResult):
                call_id = legal_call_id(part.id, _CALL_ID)
                calls.append({"type": "tool_use", "id": call_id, "name": part.name, "input": Raw(part.arguments)})
            elif replay := self._replay(part):
                asked = asked or replay.asked
                # A Chat Completions client gives state back after the text, wherever it stood.
                if replay.opens and in_opening and not calls:
                    thought_first |= not opening and not replay.step_ids
                    opening += replay.blocks
                else:
                    blocks += (*calls, *replay.blocks)
                    calls, in_opening = [], False
        if self.loop_has_thought is None:
            self.loop_has_thought = thought_first
        if asked:
            self.all.append(InjectedMessage(asked))
        self.all.append({"role": "assistant", "content": [*opening, *blocks, *calls]})

    def _replay(self, reasoning: Reasoning) -> ReplayBlocks | None:
        if reasoning.state is None:
            if reasoning.text:
                self._builder.apply(rules.PAST_REASONING)
            return None
        replay = unpack(reasoning.state)
        if replay is None or replay.step_ids & self._step_ids:
            self._builder.apply(rules.FOREIGN_STATE)
            return None
        self._step_ids |= replay.step_ids
        return replay

    def _result(self, use: CallWithResult) -> Json:
        result: Json = {"type": "tool_result", "tool_use_id": legal_call_id(use.id, _CALL_ID)}
        if content := self._content(use.result):
            result["content"] = content
        return result

    def _content(self, parts: list[Content]) -> list[Json]:
        return [
            {"type": "text", "text": part.text} if isinstance(part, Text) else self._attachment(part)
            for part in with_file_names(parts, lambda file: file.kind == "document")
            if not isinstance(part, Text) or (part.text and not part.text.isspace())
        ]

    def _attachment(self, attachment: Attachment) -> Json:
        media, mime, data = attachment.source, attachment.mime, attachment.data
        if media.detail not in (None, "auto"):
            self._builder.apply(rules.MEDIA_DETAIL)
        if mime is None or data is None:
            kind, source = media.kind, {"type": "url", "url": media.url}
        elif mime in TEXT_TYPES:
            text = data.decode(errors="replace")
            kind, source = "document", {"type": "text", "media_type": "text/plain", "data": text}
        else:
            kind = attachment.kind
            source = {"type": "base64", "media_type": mime, "data": attachment.base64}
        titled = {"title": media.filename[:200]} if kind == "document" and media.filename else {}
        return {"type": kind, "source": source, **titled}
