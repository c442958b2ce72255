"""Converts a conversation to Anthropic messages.

Adjacent messages with the same role are never merged, so a message stays the same in every later request.
"""

import re
from typing import Any

from msgspec import Raw

from gateway.core import rules
from gateway.core.turn import Text
from gateway.providers.anthropic.frames import Container
from gateway.providers.anthropic.models import TEXT_TYPES
from gateway.providers.anthropic.state import InjectedMessage, ReplayBlocks, unpack_state
from gateway.providers.normalize.conversation import (
    Attachment,
    CallWithResult,
    Content,
    FoundTools,
    ModelTurn,
    Reasoning,
    UserTurn,
    to_accepted_call_id,
)
from gateway.providers.normalize.labels import insert_file_name_lines
from gateway.providers.planning_state import PlanningState

Json = dict[str, Any]

_CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class MessagesBuilder:
    def __init__(self, turns: list[UserTurn | ModelTurn], deferred_tools: set[str], planning: PlanningState) -> None:
        self.items: list[Json | InjectedMessage] = []
        self.loop_began_with_thinking: bool | None = None  # None if no tool loop is in progress.
        self.container: Container | None = None  # The sandbox of the latest turn that ran code.
        self._planning = planning
        self._deferred_tools = deferred_tools
        self._hosted_call_ids: set[str] = set()
        for turn in turns:
            if isinstance(turn, UserTurn):
                self.items.append({"role": "user", "content": self._encode_content(turn.parts)})
                self.loop_began_with_thinking = None
                continue
            self._add_assistant_message(turn)
            if turn.calls:
                self.items.append({"role": "user", "content": self._encode_tool_results(turn.calls)})

    def _add_assistant_message(self, turn: ModelTurn) -> None:
        injected_text: str | None = None
        leading_blocks: list[Raw] = []
        blocks: list[Json | Raw] = []
        calls: list[Json] = []  # Added last, because text after a call would separate it from its result.
        at_start, began_with_thinking = True, False
        for part in turn.parts:
            if isinstance(part, Text):
                blocks.append({"type": "text", "text": part.text})
            elif isinstance(part, CallWithResult):
                call_id = to_accepted_call_id(part.id, _CALL_ID)
                calls.append({"type": "tool_use", "id": call_id, "name": part.name, "input": Raw(part.arguments)})
            elif replay := self._unpack_blocks_and_track_container(part):
                injected_text = injected_text or replay.injected_text
                # A Chat Completions client returns the state after the text, so restore its original position.
                if replay.before_text and at_start and not calls:
                    began_with_thinking |= not leading_blocks and not replay.hosted_call_ids
                    leading_blocks += replay.blocks
                else:
                    blocks += (*calls, *replay.blocks)
                    calls, at_start = [], False
        if self.loop_began_with_thinking is None:
            self.loop_began_with_thinking = began_with_thinking
        if injected_text:
            self.items.append(InjectedMessage(injected_text))
        self.items.append({"role": "assistant", "content": [*leading_blocks, *blocks, *calls]})

    def _unpack_blocks_and_track_container(self, reasoning: Reasoning) -> ReplayBlocks | None:
        if reasoning.state is None:
            if reasoning.text:
                self._planning.apply_rule(rules.PAST_REASONING)
            return None
        replay = unpack_state(reasoning.state)
        if replay is None or replay.hosted_call_ids & self._hosted_call_ids:
            self._planning.apply_rule(rules.FOREIGN_STATE)
            return None
        if replay.container:
            self.container = replay.container
            return None
        self._hosted_call_ids |= replay.hosted_call_ids
        return replay

    def _encode_tool_results(self, calls: list[CallWithResult]) -> list[Json]:
        results: list[Json] = []
        other_content: list[Json] = []  # A result that has tool references cannot have anything else.
        for call in calls:
            result: Json = {"type": "tool_result", "tool_use_id": to_accepted_call_id(call.id, _CALL_ID)}
            parts = call.without_failure_note
            if parts and isinstance(found := parts[-1], FoundTools) and self._deferred_tools & set(found.names):
                result["content"] = [{"type": "tool_reference", "tool_name": name} for name in found.names]
                other_content += self._encode_content(parts[:-1])
            elif content := self._encode_content(parts):
                result["content"] = content
            if call.failed:
                result["is_error"] = True
            results.append(result)
        return results + other_content

    def _encode_content(self, parts: list[Content]) -> list[Json]:
        return [
            {"type": "text", "text": part.text} if isinstance(part, Text) else self._encode_attachment(part)
            for part in insert_file_name_lines(parts, lambda file: file.kind == "document")
            if not isinstance(part, Text) or (part.text and not part.text.isspace())
        ]

    def _encode_attachment(self, attachment: Attachment) -> Json:
        media, mime, data = attachment.source, attachment.mime, attachment.data
        if media.detail not in (None, "auto"):
            self._planning.apply_rule(rules.MEDIA_DETAIL)
        if mime is None or data is None:
            kind, source = media.kind, {"type": "url", "url": media.url}
        elif mime in TEXT_TYPES:
            text = data.decode(errors="replace")
            kind, source = "document", {"type": "text", "media_type": "text/plain", "data": text}
        else:
            kind = attachment.kind
            source = {"type": "base64", "media_type": mime, "data": attachment.base64}
        title = {"title": media.filename[:200]} if kind == "document" and media.filename else {}
        return {"type": kind, "source": source, **title}
