"""`Delta`: one step of a reply, in nobody's dialect. Readers produce them and writers consume them.

Every reply ends with exactly one `Finish` or one `Failure`.
"""

from enum import StrEnum

from msgspec import Struct

from gateway.core.envelope import ProviderState
from gateway.core.errors import GatewayError
from gateway.core.turn import CallKind


class TextDelta(Struct, frozen=True):
    text: str


class RefusalDelta(Struct, frozen=True):
    text: str


class NewMessage(Struct, frozen=True):
    """The text that follows is a message of its own."""

    phase: str | None = None


class Citation(Struct, frozen=True):
    """The offsets count characters of all the text of this reply. It comes before the next item begins."""

    url: str
    title: str
    start: int
    end: int


class ThoughtDelta(Struct, frozen=True):
    text: str


class StateDelta(Struct, frozen=True):
    """Provider state to bring back in this place. It ends the thought under way, and belongs to it."""

    state: ProviderState


class CallStart(Struct, frozen=True):
    """A reader gives the name that the provider saw, and no `kind`; raising restores the client's own."""

    index: int
    id: str
    name: str
    kind: CallKind | None = None
    namespace: str | None = None


class ArgumentsDelta(Struct, frozen=True):
    index: int
    fragment: str


class CallEnd(Struct, frozen=True):
    """The call is whole and may be run. Only raising says so, once it knows how the reply finished."""

    index: int


class HostedToolStart(Struct, frozen=True):
    """A hosted tool began. `tool` is a `HostedTool.name`."""

    tool: str


class HostedToolEnd(Struct, frozen=True, kw_only=True):
    """The oldest hosted step that is still open ended."""

    ok: bool = True
    queries: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    code: str | None = None
    logs: str | None = None
    file: str | None = None  # What it made, in base64.
    mime: str | None = None
    file_id: str | None = None  # The same, while it is still at the provider.


class CompactionDelta(Struct, frozen=True):
    summary: str


class Usage(Struct, frozen=True):
    """In OpenAI's terms: input includes cached tokens, output includes reasoning. None was not reported."""

    input: int
    output: int
    cached: int | None = None
    cache_written: int | None = None
    reasoning: int | None = None


class FinishReason(StrEnum):
    STOP = "stop"  # Calls included: a writer knows whether it saw any.
    LENGTH = "length"
    FILTER = "content_filter"


class Finish(Struct, frozen=True):
    reason: FinishReason


class Failure(Struct, frozen=True):
    error: GatewayError


Delta = (
    TextDelta
    | RefusalDelta
    | NewMessage
    | Citation
    | ThoughtDelta
    | StateDelta
    | CallStart
    | ArgumentsDelta
    | CallEnd
    | HostedToolStart
    | HostedToolEnd
    | CompactionDelta
    | Usage
    | Finish
    | Failure
)
