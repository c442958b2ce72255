"""`Reader`: turns the bytes of a provider's reply into deltas.

A subclass reads one frame at a time and records the provider's finish reason. This class splits the stream into frames
and decides how the reply ends, so a truncated or damaged stream is never reported as complete.
It also handles the oddities in `rules.py`, so that every provider tolerates the same ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import groupby
from typing import TypeVar

import msgspec

from gateway.core.delta import (
    ArgumentsDelta,
    CallStart,
    Delta,
    Failure,
    Finish,
    FinishReason,
    RefusalDelta,
    TextDelta,
    ThoughtDelta,
    Usage,
)
from gateway.core.errors import ErrorCode, GatewayError, Recovery, protocol_error
from gateway.core.plan import UpstreamRequest
from gateway.core.rules import Rule
from gateway.core.selection import Selection
from gateway.providers import rules
from gateway.providers.characters import CharacterRepair
from gateway.providers.common_errors import COMMON_PATTERNS
from gateway.providers.errors import WEB_PAGE_MESSAGE, ErrorResponse, build_error_from_patterns, find_pattern
from gateway.providers.finish_reasons import ANY_VENDOR, finish_reasons_of
from gateway.providers.oddities import OddityPolicy, is_keep_alive
from gateway.providers.repeated_arguments import RepeatedArgumentsFilter
from gateway.providers.sse import MAX_FRAME, SSEDecoder, SSEEvent

T = TypeVar("T")

# A writer keeps the whole reply in memory for its last event, so an endless reply must be stopped here.
MAX_STREAM = 256 * 1024 * 1024
MAX_PARTS = 50_000  # Tool calls, hosted tool runs, citations and blocks of text.
_MAX_ERROR_BODY = 64 * 1024
_FRAGMENT_TYPES = (TextDelta, ThoughtDelta, RefusalDelta, ArgumentsDelta)

DONE = b"[DONE]"
_LEADING_BYTES = b" \t\r\n\xef\xbb\xbf"  # White space, and the bytes of a byte order mark.


class Reader(ABC):
    tolerates_oddities = True
    expects_done = False  # Whether the API may end a stream with `[DONE]`.

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.usage: Usage | None = None
        self.outcome: FinishReason | GatewayError | None = None  # How the provider said that the reply ended.
        self.stop_sequence: str | None = None  # Set it if the provider says which one ended the reply.
        self.saw_end_marker = False  # After the provider's end marker, further content is an error.
        self.applied_rules: list[Rule] = []  # Append a rule here to report it. This list is `Plan.reply_rules`.
        self.has_calls = False
        self._finish_reasons = finish_reasons_of(selection.profile.kind)
        self.tolerate = OddityPolicy(selection, self.applied_rules, allowed=self.tolerates_oddities).tolerate
        self._characters = CharacterRepair(self.tolerate)
        self._arguments = RepeatedArgumentsFilter(self.tolerate)
        self._content_type = ""
        # The body's first byte decides which of these two is used.
        self._sse: SSEDecoder | None = None
        self._json_body: bytearray | None = None
        self._saw_done = False
        self._byte_count = self._part_count = 0
        self._last_kind: type | None = None

    @abstractmethod
    def read(self, event: bytes, data: bytes) -> Iterable[Delta]:
        """One frame. May raise `GatewayError`, or msgspec's errors for a malformed frame."""

    def read_non_streaming(self, body: bytes) -> Iterable[Delta]:
        """A whole JSON reply, from a server that did not stream."""
        return self.read(b"", body)

    def flush(self) -> Iterable[Delta]:
        """The deltas that were buffered until the end of the body."""
        return ()

    def accept_frame_after_end(self, event: bytes, data: bytes) -> bool:
        """A frame after the end marker. Returns whether it is harmless: it has no content and no other outcome."""
        return False

    def continuation(self) -> UpstreamRequest | None:
        return None

    def finish_reason(self, name: str) -> FinishReason | None:
        """The meaning of a finish reason, or None if no vendor is known to use it."""
        if name in self._finish_reasons:
            return self._finish_reasons[name]
        if reason := ANY_VENDOR.get(name.lower()) if self.tolerates_oddities else None:
            self.tolerate(rules.FINISH_SPELLING)
        return reason

    def infer_finish_reason(self, output_limit: int | None) -> None:
        """Call it if the stream marked its end, but gave no finish reason. A tool call always needs one."""
        if self._part_count and not self.has_calls:
            self.tolerate(rules.FINISH_MISSING)
            at_limit = output_limit and self.usage and self.usage.output >= output_limit
            self.outcome = FinishReason.LENGTH if at_limit else FinishReason.STOP

    def begin(self, content_type: str) -> None:
        self.outcome = self._sse = self._json_body = None
        self.saw_end_marker = self._saw_done = False
        self._content_type = content_type

    def feed(self, chunk: bytes) -> list[Delta]:
        deltas: list[Delta] = []
        try:
            self._byte_count += len(chunk)
            if self._byte_count > (limit := MAX_STREAM if self._json_body is None else MAX_FRAME):
                raise protocol_error(f"it is longer than {limit >> 20} MB")
            if self._sse is None and self._json_body is None and (chunk := chunk.lstrip(_LEADING_BYTES)):
                self._choose_body_decoder(chunk[:1])
            if self._sse:
                self._read_frames(self._sse.feed(chunk), deltas)
                self._count_parts_and_enforce_limit(deltas)
            elif self._json_body is not None:
                self._json_body += chunk
        except _READ_ERRORS as error:
            deltas += self._failure_deltas(error)
        return deltas

    def end(self, *, abandoned: bool = False) -> list[Delta]:
        deltas: list[Delta] = []
        try:
            if self._sse:
                try:
                    self._read_frames(self._sse.end(), deltas)
                except msgspec.DecodeError:
                    if not abandoned:
                        raise
                if held := self._characters.flush():
                    self._read_frames(held, deltas, repaired=True)
            elif self._json_body:
                self._read_json_body(bytes(self._json_body), deltas)
            self._count_parts_and_enforce_limit(deltas)
            last = list(self._drop_repeated_arguments(self.flush()))
            if self.outcome is FinishReason.STOP:
                last += self._arguments.flush()
            self._count_parts_and_enforce_limit(last)
            deltas += last
            if isinstance(self.outcome, FinishReason):
                deltas += self._prepend_usage(Finish(self.outcome, self.stop_sequence))
            elif self.outcome or not self.continuation():
                raise self.outcome or self._error_for_unfinished_reply()
        except _READ_ERRORS as error:
            deltas += self._failure_deltas(error)
        return _merge_text(deltas)

    def _choose_body_decoder(self, first_byte: bytes) -> None:
        if first_byte == b"<":
            raise _html_reply_error()
        if first_byte in b"{[":
            self._json_body = bytearray()
            return
        if "json" in self._content_type:
            self.tolerate(rules.CONTENT_TYPE)
        self._sse = SSEDecoder()

    def _read_json_body(self, body: bytes, deltas: list[Delta]) -> None:
        if not self.tolerates_oddities:
            deltas += self.read_non_streaming(body)
            return
        deltas += self._arguments(self.read_non_streaming(self._characters.repair(body)))
        if "event-stream" in self._content_type:
            self.tolerate(rules.CONTENT_TYPE)

    def _read_frames(self, frames: list[SSEEvent], deltas: list[Delta], *, repaired: bool = False) -> None:
        """Appends to `deltas`, so that they are kept if a later frame fails."""
        if not frames:
            return
        needs_repair = self.tolerates_oddities and not repaired and self._characters.needs_repair(frames)
        unfiltered: list[Delta] = []
        try:
            for event, data in frames:
                if data[:2] == b'{"' and not (needs_repair or self.saw_end_marker):
                    unfiltered += self.read(event, data)
                elif data:
                    self._read_unusual_frame(event, data, unfiltered, needs_repair)
        finally:
            deltas += self._drop_repeated_arguments(_merge_text(unfiltered))

    def _read_unusual_frame(self, event: bytes, data: bytes, deltas: list[Delta], needs_repair: bool) -> None:
        if not self.tolerates_oddities:
            self._read_frame_strictly(event, data, deltas)
        elif data[:2] != b'{"' and is_keep_alive(event, data):
            self.tolerate(rules.EMPTY_FRAME)
        else:
            for frame in self._characters.repair_frames(event, data) if needs_repair else [(event, data)]:
                self._read_frame_or_done(*frame, deltas)

    def _read_frame_strictly(self, event: bytes, data: bytes, deltas: list[Delta]) -> None:
        if not self.saw_end_marker:
            deltas += self.read(event, data)
        elif not self.accept_frame_after_end(event, data):
            raise _data_after_end_error()

    def _read_frame_or_done(self, event: bytes, data: bytes, deltas: list[Delta]) -> None:
        if data[:1] != b"{" and data.strip() == DONE:
            if self._saw_done or not self.expects_done:
                self.tolerate(rules.EMPTY_FRAME)
            self.saw_end_marker = self._saw_done = True
        else:
            self._read_frame_strictly(event, data, deltas)

    def _drop_repeated_arguments(self, deltas: Iterable[Delta]) -> Iterable[Delta]:
        return self._arguments(deltas) if self.tolerates_oddities else deltas

    def _error_for_unfinished_reply(self) -> GatewayError:
        # Some servers answer 200 with an error in a format of their own.
        if self._json_body and not self._part_count:
            response = ErrorResponse(200, bytes(self._json_body[:_MAX_ERROR_BODY]))
            if find_pattern(response, COMMON_PATTERNS):
                return build_error_from_patterns("The provider", response, COMMON_PATTERNS)
        return protocol_error("it ended before the provider said that it had finished")

    def _count_parts_and_enforce_limit(self, deltas: list[Delta]) -> None:
        for kind in map(type, deltas):
            if kind is not self._last_kind or kind not in _FRAGMENT_TYPES:
                self._last_kind = kind
                self._part_count += 1
                self.has_calls |= kind is CallStart
        if self._part_count > MAX_PARTS:
            deltas.clear()
            raise protocol_error(f"it has more than {MAX_PARTS} parts")

    def _failure_deltas(self, error: Exception) -> list[Delta]:
        return self._prepend_usage(
            Failure(error if isinstance(error, GatewayError) else protocol_error("a frame is malformed"))
        )

    def _prepend_usage(self, last: Finish | Failure) -> list[Delta]:
        return [self.usage, last] if self.usage else [last]


_READ_ERRORS = (GatewayError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def parse_reply(body: bytes, reply_type: type[T]) -> T:
    """Decodes a JSON reply that is not a generation: a model list, a token count, embeddings or a file."""
    try:
        return msgspec.json.decode(body, type=reply_type)
    except _READ_ERRORS:
        if body.lstrip(_LEADING_BYTES).startswith(b"<"):
            raise _html_reply_error() from None
        raise protocol_error("it is not the JSON that was expected") from None


def malformed_call_error(provider_name: str) -> GatewayError:
    message = f"{provider_name} says that the model wrote a malformed tool call. Try again."
    return GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.ASK_AGAIN)


def unknown_finish_error(provider_name: str) -> GatewayError:
    return GatewayError(
        ErrorCode.PROVIDER_FAILURE,
        f"{provider_name} stopped with a finish reason that the gateway does not recognise. Try again.",
    )


def _data_after_end_error() -> GatewayError:
    return protocol_error("it continued after its end marker")


def _html_reply_error() -> GatewayError:
    return GatewayError(ErrorCode.PROVIDER_PROTOCOL_ERROR, f"The provider {WEB_PAGE_MESSAGE}")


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
