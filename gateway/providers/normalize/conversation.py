"""`Conversation`: an encoder's input. All names are valid, all calls have results, and all attachments fit."""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from gateway.core import rules
from gateway.core.turn import HostedTool, Media, MediaKind, Text, Tool, ToolCall
from gateway.providers.planning_state import PlanningState


class Attachment(Struct, frozen=True):
    """It has `data` and `base64`, unless the provider takes it by `source.url` or `source.file_id`."""

    source: Media
    mime: str | None = None
    data: bytes | None = None
    base64: str | None = None

    @property
    def kind(self) -> MediaKind:
        return media_kind_of(self.mime) if self.mime else self.source.kind


Content = Text | Attachment


class FailureNote(Text, frozen=True):
    """The first part of a failed tool's result. A provider that has a field for this sends the field instead."""


class FoundTools(Text, frozen=True, kw_only=True):
    """The text that names the tools that a tool search found. A provider that defers tools sends references instead."""

    names: list[str]


class Reasoning(Struct, frozen=True):
    """Earlier reasoning.

    `state` is set only if this route produced it. An encoder that drops it applies PAST_REASONING.
    """

    text: str
    state: bytes | None


class CallWithResult(Struct, gc=False):
    """A past call with its result."""

    id: str  # Unique in the conversation, but the provider may reject its format: see `to_accepted_call_id`.
    name: str
    arguments: str  # The JSON text of an object.
    state: bytes | None
    source: ToolCall
    result: list[Content]

    @property
    def text(self) -> str:
        return text_of(self.result)

    @property
    def failed(self) -> bool:
        return bool(self.result) and isinstance(self.result[0], FailureNote)

    @property
    def without_failure_note(self) -> list[Content]:
        """The note stays if it is the whole result, because providers reject an empty error."""
        has_text = self.failed and any(not isinstance(part, Text) or part.text.strip() for part in self.result[1:])
        return self.result[1:] if has_text else self.result


class UserTurn(Struct):
    """A user's or developer's turn. Each field after `parts` is set only if the route has the trait in its comment."""

    parts: list[Content]
    role: Literal["user", "developer"] = "user"  # `developer_role`. A developer's turn has only text.
    name: str | None = None  # `author_names`
    compaction: str | None = None  # `compaction_items`. The turn is this encrypted summary, and has no parts.


class ModelTurn(Struct, gc=False):
    """The model's consecutive output, with at least one text or call. `calls` lists the calls among `parts`."""

    parts: list[Text | Reasoning | CallWithResult]
    calls: list[CallWithResult]
    name: str | None = None  # Only on a route with the trait `author_names`.


class Function(Struct, frozen=True):
    name: str
    description: str
    schema: bytes  # The client's own, or ours for a freeform tool. Its root may be anything that the client wrote.
    source: Tool
    found: int = 0  # 0 for a declared tool. For a tool that a tool search found, higher means found later.


class Choice(Struct, frozen=True):
    """`function` or `hosted` is set if that one tool is forced."""

    mode: Literal["auto", "none", "required"] = "auto"
    function: str | None = None
    hosted: str | None = None


class Conversation(Struct):
    system: str
    turns: list[UserTurn | ModelTurn]
    functions: list[Function]
    hosted: list[HostedTool]  # Only those that the route has.
    choice: Choice
    tools_by_name: Mapping[str, Tool]  # For restoring calls: the offered tools, and those called in the history.
    attachments: list[Attachment]  # All attachments in `turns`, in no particular order.

    def ensure_ends_with_user_turn(self, planning: PlanningState) -> None:
        """Adds a user message if needed, for a provider that answers only a user message or a tool result."""
        last = self.turns[-1] if self.turns else None
        if last is None or (isinstance(last, ModelTurn) and not last.calls):
            planning.apply_rule(rules.USER_TURN_ADDED)
            self.turns.append(UserTurn([Text("Continue.")]))


def media_kind_of(mime: str) -> MediaKind:
    return "image" if mime.startswith("image/") else "audio" if mime.startswith("audio/") else "document"


def text_of(parts: list[Content]) -> str:
    if len(parts) == 1 and isinstance(parts[0], Text):
        return parts[0].text
    return "\n".join([part.text for part in parts if isinstance(part, Text)])


def attachments_of(parts: list[Content]) -> list[Attachment]:
    return [part for part in parts if isinstance(part, Attachment)]


def to_accepted_call_id(call_id: str, legal: re.Pattern[str], length: int = 24) -> str:
    """The id itself if the provider accepts it. Otherwise a hash of the id."""
    return call_id if legal.fullmatch(call_id) else sha256(call_id.encode()).hexdigest()[:length]
