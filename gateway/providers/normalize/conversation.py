"""`Conversation`: what an encoder is given. Every name is legal, every call has its result, every attachment fits."""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from gateway.core import rules
from gateway.core.turn import HostedTool, Media, MediaKind, Text, Tool, ToolCall
from gateway.providers.plan_builder import PlanBuilder


class Attachment(Struct, frozen=True):
    """It has `data` and `base64`, unless the provider takes it by `source.url` or `source.file_id`."""

    source: Media
    mime: str | None = None
    data: bytes | None = None
    base64: str | None = None

    @property
    def kind(self) -> MediaKind:
        return kind_of(self.mime) if self.mime else self.source.kind


Content = Text | Attachment


class Reasoning(Struct, frozen=True):
    """A past thought. `state` is set only if this route gave it. An encoder that drops one applies PAST_REASONING."""

    text: str
    state: bytes | None


class CallWithResult(Struct):
    """A past call with its result."""

    id: str  # Unique in the conversation, but in the client's spelling: see `legal_call_id`.
    name: str
    arguments: str  # The JSON text of an object.
    state: bytes | None
    source: ToolCall
    result: list[Content]

    @property
    def text(self) -> str:
        return text_of(self.result)


class UserTurn(Struct):
    """A turn that is not the model's. A field after `parts` is set only if the route has the trait beside it."""

    parts: list[Content]
    role: Literal["user", "developer"] = "user"  # `developer_role`. A developer's turn has only text.
    name: str | None = None  # `author_names`
    compaction: str | None = None  # `compaction_items`. The turn is this encrypted summary, and has no parts.


class ModelTurn(Struct):
    """What the model said in one go, in order. It has a text or a call; `uses` are the calls among the parts."""

    parts: list[Text | Reasoning | CallWithResult]
    calls: list[CallWithResult]
    name: str | None = None  # Only on a route with the trait `author_names`.


class Function(Struct, frozen=True):
    name: str
    description: str
    schema: bytes  # The client's own, or ours for a freeform tool. Its root may be anything that the client wrote.
    source: Tool
    found: int = 0  # If a tool search in the history found it: a number that is higher for a later find.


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
    tools_by_name: Mapping[str, Tool]  # For raising: all that the model may have seen, in the history too.
    attachments: list[Attachment]  # Those of the turns, in no order.

    def end_with_user(self, builder: PlanBuilder) -> None:
        """For a provider that only answers a user or a result."""
        last = self.turns[-1] if self.turns else None
        if last is None or (isinstance(last, ModelTurn) and not last.calls):
            builder.apply(rules.USER_TURN_ADDED)
            self.turns.append(UserTurn([Text("Continue.")]))


def kind_of(mime: str) -> MediaKind:
    return "image" if mime.startswith("image/") else "audio" if mime.startswith("audio/") else "document"


def text_of(parts: list[Content]) -> str:
    return "\n".join([part.text for part in parts if isinstance(part, Text)])


def attachments_of(parts: list[Content]) -> list[Attachment]:
    return [part for part in parts if isinstance(part, Attachment)]


def legal_call_id(call_id: str, legal: re.Pattern[str], length: int = 24) -> str:
    """The id itself if the provider takes it. Else letters and digits that depend on it alone."""
    return call_id if legal.fullmatch(call_id) else sha256(call_id.encode()).hexdigest()[:length]
