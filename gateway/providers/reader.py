"""`Reader`: turns the bytes of a provider's reply into deltas.

A subclass reads one frame at a time and records the provider's finish reason. This class splits the stream into frames
and decides how the reply ends, so a truncated or damaged stream is never reported as complete.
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

# A writer keeps the whole reply in memory for its last event, so an endless reply must be stopped here.
MAX_STREAM = 256 * 1024 * 1024
MAX_PARTS = 50_000  # Tool calls, hosted tool runs, citations and blocks of text.
_FRAGMENT_TYPES = (TextDelta, ThoughtDelta, RefusalDelta, ArgumentsDelta)


class Reader(ABC):
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.usage: Usage | None = None
        self.outcome: FinishReason | GatewayError | None = None  # How the provider said that the reply ended.
        self.stop_sequence: str | None = None  # Set it if the provider says which one ended the reply.
        self.saw_end_marker = False  # After the provider's end marker, any further frame is an error.
        self.applied_rules: list[Rule] = []  # Append a rule here to report it. This list is `Plan.reply_rules`.
        self._sse = SSEDecoder()
        self._json_body: bytearray | None = None
        self._byte_count = self._part_count = 0
        self._last_kind: type | None = None

    @abstractmethod
    def read(self, event: bytes, data: bytes) -> Iterable[Delta]:
        """One frame. May raise `GatewayError`, or msgspec's errors for a malformed frame."""

    def read_plain(self, body: bytes) -> Iterable[Delta]:
        """A whole JSON reply, from a server that did not stream."""
        return self.read(b"", body)

    def flush(self) -> Iterable[Delta]:
        """The deltas that were buffered until the end of the body."""
        return ()

    def is_padding(self, data: bytes) -> bool:
        """Whether the frame has no meaning. Such a frame is allowed even after the end marker."""
        return not data

    def continuation(self) -> UpstreamRequest | None:
        return None

    def begin(self, content_type: str) -> None:
        self.outcome, self.saw_end_marker, self._sse = None, False, SSEDecoder()
        self._json_body = bytearray() if "json" in content_type else None

    def feed(self, chunk: bytes) -> list[Delta]:
        deltas: list[Delta] = []
        try:
            self._byte_count += len(chunk)
            if self._byte_count > (limit := MAX_STREAM if self._json_body is None else MAX_FRAME):
                raise protocol_error(f"it is longer than {limit >> 20} MB")
            if self._json_body is None:
                self._read_frames(self._sse.feed(chunk), deltas)
                self._count_parts(deltas)
            else:
                self._json_body += chunk
        except _READ_ERRORS as error:
            deltas += self._failure(error)
        return _merge_text(deltas)

    def end(self) -> list[Delta]:
        deltas: list[Delta] = []
        try:
            if self._json_body is None:
                self._read_frames(self._sse.end(), deltas)
            else:
                deltas.extend(self.read_plain(bytes(self._json_body)))
            deltas.extend(self.flush())
            self._count_parts(deltas)
            if isinstance(self.outcome, FinishReason):
                deltas += self._ending(Finish(self.outcome, self.stop_sequence))
            elif self.outcome or not self.continuation():
                raise self.outcome or protocol_error("it ended before the provider said that it had finished")
        except _READ_ERRORS as error:
            deltas += self._failure(error)
        return _merge_text(deltas)

    def _read_frames(self, frames: list[SSEEvent], deltas: list[Delta]) -> None:
        for event, data in frames:
            if self.is_padding(data):
                continue
            if self.saw_end_marker:
                raise protocol_error("it continued after its end marker")
            deltas.extend(self.read(event, data))

    def _count_parts(self, deltas: list[Delta]) -> None:
        for kind in map(type, deltas):
            if kind is not self._last_kind or kind not in _FRAGMENT_TYPES:
                self._last_kind = kind
                self._part_count += 1
        if self._part_count > MAX_PARTS:
            deltas.clear()
            raise protocol_error(f"it has more than {MAX_PARTS} parts")

    def _failure(self, error: Exception) -> list[Delta]:
        return self._ending(
            Failure(error if isinstance(error, GatewayError) else protocol_error("a frame is malformed"))
        )

    def _ending(self, last: Finish | Failure) -> list[Delta]:
        return [self.usage, last] if self.usage else [last]


_READ_ERRORS = (GatewayError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def parse_reply(body: bytes, reply_type: type[T]) -> T:
    """Decodes a JSON reply that is not a generation: a model list, a token count, embeddings or a file."""
    try:
        return msgspec.json.decode(body, type=reply_type)
    except _READ_ERRORS:
        raise protocol_error("it is not the JSON that was expected") from None


def malformed_call_error(provider_name: str) -> GatewayError:
    return GatewayError(
        ErrorCode.PROVIDER_FAILURE, f"{provider_name} says that the model wrote a malformed tool call. Try again."
    )


def unknown_finish_error(provider_name: str) -> GatewayError:
    return GatewayError(
        ErrorCode.PROVIDER_FAILURE,
        f"{provider_name} stopped with a finish reason that the gateway does not recognise. Try again.",
    )


def _merge_text(deltas: list[Delta]) -> list[Delta]:
    """Merges adjacent text deltas from one read. This adds no delay, and the client gets fewer events."""
    if len(deltas) < 2:
        return deltas
    merged: list[Delta] = []
    for kind, run in groupby(deltas, type):
        if kind is TextDelta or kind is ThoughtDelta:
            merged.append(kind("".join([delta.text for delta in run])))  # type: ignore[union-attr]
        else:
            merged += run
    return merged
