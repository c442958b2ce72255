"""`Reader`: from the bytes of a provider's reply to deltas.

A subclass reads one frame at a time and notes how the provider said that it finished. This class does the framing and
decides how the reply ends, so that no provider can pass a cut or damaged stream off as a whole one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import groupby
from typing import TypeVar

import msgspec

from gateway.core.delta import (
    ArgumentsDelta,
    Delta,
    Failure,
    Finish,
    FinishReason,
    RefusalDelta,
    TextDelta,
    ThoughtDelta,
    Usage,
)
from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.plan import UpstreamRequest
from gateway.core.rules import Rule
from gateway.core.selection import Selection
from gateway.providers.sse import MAX_FRAME, SSEDecoder, SSEEvent

T = TypeVar("T")

# A writer keeps all of a reply for its last event, so one that never ends must be ended here.
MAX_STREAM = 256 * 1024 * 1024
MAX_PARTS = 50_000  # Calls, steps, citations and stretches of text.
_PIECES = (TextDelta, ThoughtDelta, RefusalDelta, ArgumentsDelta)


class Reader(ABC):
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.usage: Usage | None = None
        self.outcome: FinishReason | GatewayError | None = None  # The provider's own finish signal.
        self.saw_end_marker = False  # Its terminal marker has come: any further frame is a fault.
        self.applied_rules: list[Rule] = []  # Append a rule here to report it. This list is `Plan.reply_rules`.
        self._framer = SSEDecoder()
        self._plain: bytearray | None = None
        self._byte_count = self._part_count = 0
        self._last_kind: type | None = None

    @abstractmethod
    def read(self, event: bytes, data: bytes) -> Iterable[Delta]:
        """One frame. May raise `GatewayError`, or msgspec's errors for a malformed frame."""

    def read_plain(self, body: bytes) -> Iterable[Delta]:
        """A whole JSON reply, from a server that did not stream."""
        return self.read(b"", body)

    def flush(self) -> Iterable[Delta]:
        """What was held back until the body ended."""
        return ()

    def is_padding(self, data: bytes) -> bool:
        """A frame that means nothing, even after the terminal marker."""
        return not data

    def continuation(self) -> UpstreamRequest | None:
        return None

    def begin(self, content_type: str) -> None:
        self.outcome, self.saw_end_marker, self._framer = None, False, SSEDecoder()
        self._plain = bytearray() if "json" in content_type else None

    def feed(self, chunk: bytes) -> list[Delta]:
        deltas: list[Delta] = []
        try:
            self._byte_count += len(chunk)
            if self._byte_count > (limit := MAX_STREAM if self._plain is None else MAX_FRAME):
                raise protocol_error(f"it is longer than {limit >> 20} MB")
            if self._plain is None:
                self._read_frames(self._framer.feed(chunk), deltas)
                self._count_parts(deltas)
            else:
                self._plain += chunk
        except _FAULTS as fault:
            deltas += self._failure(fault)
        return _joined(deltas)

    def end(self) -> list[Delta]:
        deltas: list[Delta] = []
        try:
            if self._plain is None:
                self._read_frames(self._framer.end(), deltas)
            else:
                deltas.extend(self.read_plain(bytes(self._plain)))
            deltas.extend(self.flush())
            self._count_parts(deltas)
            if isinstance(self.outcome, FinishReason):
                deltas += self._ending(Finish(self.outcome))
            elif self.outcome or not self.continuation():
                raise self.outcome or protocol_error("it ended before the provider said that it had finished")
        except _FAULTS as fault:
            deltas += self._failure(fault)
        return _joined(deltas)

    def _read_frames(self, frames: list[SSEEvent], deltas: list[Delta]) -> None:
        for event, data in frames:
            if self.is_padding(data):
                continue
            if self.saw_end_marker:
                raise protocol_error("it went on after its terminal marker")
            deltas.extend(self.read(event, data))

    def _count_parts(self, deltas: list[Delta]) -> None:
        for kind in map(type, deltas):
            if kind is not self._last_kind or kind not in _PIECES:
                self._last_kind = kind
                self._part_count += 1
        if self._part_count > MAX_PARTS:
            deltas.clear()
            raise protocol_error(f"it has more than {MAX_PARTS} parts")

    def _failure(self, fault: Exception) -> list[Delta]:
        return self._ending(
            Failure(fault if isinstance(fault, GatewayError) else protocol_error("a frame is malformed"))
        )

    def _ending(self, last: Finish | Failure) -> list[Delta]:
        return [self.usage, last] if self.usage else [last]


_FAULTS = (GatewayError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def parse_reply(body: bytes, shape: type[T]) -> T:
    """The reply of one of the provider's small endpoints."""
    try:
        return msgspec.json.decode(body, type=shape)
    except _FAULTS:
        raise protocol_error("it is not the JSON that was expected") from None


def malformed_call_error(title: str) -> GatewayError:
    return GatewayError(
        ErrorCode.PROVIDER_FAILURE, f"{title} says that the model wrote a malformed tool call. Try again."
    )


def unknown_finish_error(title: str) -> GatewayError:
    return GatewayError(
        ErrorCode.PROVIDER_FAILURE, f"{title} stopped for a reason that we do not recognise. Try again."
    )


def _joined(deltas: list[Delta]) -> list[Delta]:
    """The text of one read becomes one delta. That delays nothing, and saves an event for each of the others."""
    if len(deltas) < 2:
        return deltas
    joined: list[Delta] = []
    for kind, run in groupby(deltas, type):
        if kind is TextDelta or kind is ThoughtDelta:
            joined.append(kind("".join([delta.text for delta in run])))  # type: ignore[union-attr]
        else:
            joined += run
    return joined
