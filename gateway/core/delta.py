"""`Delta`: one piece of a reply, independent of any API. Readers produce deltas, and writers consume them.

Every reply ends with exactly one `Finish` or one `Failure`.
"""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import astuple

from gateway.core.envelope import ProviderState
from gateway.core.errors import GatewayError
from gateway.core.turn import ToolCallKind


class TextDelta(Struct, frozen=True):
    text: str


class RefusalDelta(Struct, frozen=True):
    text: str


class NewMessage(Struct, frozen=True):
    """The text that follows starts a new message."""

    phase: str | None = None


class Citation(Struct, frozen=True):
    """A cited source, sent before the next item begins. The offsets count characters in the reply's whole text."""

    url: str
    title: str
    start: int
    end: int


class ThoughtDelta(Struct, frozen=True):
    text: str


class StateDelta(Struct, frozen=True):
    """Provider state to send back at this position on the next turn. It ends the current thought and belongs to it."""

    state: ProviderState


class CallStart(Struct, frozen=True):
    """A tool call begins. A reader gives the provider's name and no `kind`; a postprocessor restores the client's."""

    index: int
    id: str
    name: str
    kind: ToolCallKind | None = None
    namespace: str | None = None


class ArgumentsDelta(Struct, frozen=True):
    index: int
    fragment: str


class CallEnd(Struct, frozen=True):
    """The call is complete and may be run. Readers never send this: a postprocessor does, after the finish reason."""

    index: int


class HostedToolStart(Struct, frozen=True):
    """A hosted tool began. `tool` is a `HostedTool.name`."""

    tool: str


class HostedToolEnd(Struct, frozen=True, kw_only=True):
    """The oldest hosted tool run that is still open has ended."""

    ok: bool = True
    queries: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    code: str | None = None
    logs: str | None = None
    file: str | None = None  # The file that the tool produced, in base64.
    mime: str | None = None
    file_id: str | None = None  # The provider's id for that file, until it is downloaded.


class CompactionDelta(Struct, frozen=True):
    summary: str


class Usage(Struct, frozen=True):
    """Token counts. As at OpenAI, input includes cached tokens and output includes reasoning. None: not reported."""

    input: int
    output: int
    cached: int | None = None
    cache_written: int | None = None
    reasoning: int | None = None

    def __add__(self, other: "Usage") -> "Usage":
        details = zip(astuple(self)[2:], astuple(other)[2:], strict=True)
        sums = (None if ours is None and theirs is None else (ours or 0) + (theirs or 0) for ours, theirs in details)
        return Usage(self.input + other.input, self.output + other.output, *sums)


class FinishReason(StrEnum):
    STOP = "stop"  # Also used after tool calls: a writer knows whether there were any.
    LENGTH = "length"
    FILTER = "content_filter"


class Finish(Struct, frozen=True):
    reason: FinishReason
    stop_sequence: str | None = None  # The sequence that ended the text, if that is known.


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
