"""A decoder of server-sent events that works on bytes.

Only CR and LF end a line. Splitting decoded text would also split at U+2028, and a chunk may end inside a character.
"""

import codecs
import re

from gateway.core.errors import protocol_error

MAX_FRAME = 64 * 1024 * 1024  # A generated image comes in one frame.

SSEEvent = tuple[bytes, bytes]  # The event's name, which may be empty, and its data.

_USUAL_NAMED_EVENT = re.compile(rb"event: ([!-~]*+)\ndata: (.*+)")


class SSEDecoder:
    def __init__(self, limit: int = MAX_FRAME) -> None:
        self._limit = limit
        self._pending = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[SSEEvent]:
        if self._after_cr or b"\r" in chunk:
            chunk = self._normalize_newlines(chunk)
        if self._pending or not chunk.endswith(b"\n\n"):
            chunk = self._buffer_and_take_complete_blocks(chunk)
        return _parse_blocks(chunk)

    def end(self) -> list[SSEEvent]:
        """Returns a last event that has no closing blank line. If it is truncated, its data will fail to parse."""
        rest, self._pending = bytes(self._pending), bytearray()
        return _parse_blocks(rest)

    def _normalize_newlines(self, chunk: bytes) -> bytes:
        if not chunk:
            return chunk
        ends_crlf = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        return chunk[ends_crlf:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _buffer_and_take_complete_blocks(self, chunk: bytes) -> bytes:
        # Only the new bytes are searched, so that a long event takes linear time.
        searched = max(len(self._pending) - 1, 0)
        self._pending += chunk
        end = self._pending.rfind(b"\n\n", searched)
        if end < 0:
            if len(self._pending) > self._limit:
                raise protocol_error(f"one event is longer than {self._limit} bytes")
            return b""
        blocks = bytes(self._pending[:end])
        del self._pending[: end + 2]
        return blocks


def _parse_blocks(blocks: bytes) -> list[SSEEvent]:
    frames = []
    for block in blocks.split(b"\n\n"):
        if block[:6] == b"data: " and 10 not in block:
            frames.append((b"", block[6:]))
        elif usual := _USUAL_NAMED_EVENT.fullmatch(block):
            frames.append(usual.groups())  # type: ignore[arg-type]
        elif block and (frame := _parse_block(block)):
            frames.append(frame)
    return frames


def _parse_block(block: bytes) -> SSEEvent | None:
    name, data = b"", []
    block = block.strip(b"\n")  # An extra blank line may be on either side, depending on chunk boundaries.
    for line in block.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.strip()
        elif field not in (b"", b"id", b"retry"):
            # The standard says to skip this line. But it is an event that lost its start, so skipping would lose text.
            return name, block
    return (name, b"\n".join(data)) if data else None
