"""Repairs JSON that has half of a character: an unpaired surrogate escape, or bytes that are not UTF-8."""

import re
from collections.abc import Callable

from gateway.core.rules import Rule
from gateway.providers.rules import BROKEN_CHARACTER
from gateway.providers.sse import SSEEvent

_HIGH, _LOW = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_ANY_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash and a whole pair are matched too, so that the search does not start inside them.
_ESCAPES = re.compile(rb"\\\\|%b%b|(?P<half>%b|%b)" % (_HIGH, _LOW, _HIGH, _LOW))
_ENDS_WITH_HIGH = re.compile(rb'\\\\|(?P<half>%b)(?=")' % _HIGH)
_STARTS_WITH_LOW = re.compile(rb'(?<=[^\\]")%b' % _LOW)


class CharacterRepair:
    def __init__(self, tolerate: Callable[[Rule], None]) -> None:
        self._tolerate = tolerate
        self._held: SSEEvent | None = None  # Its text ends with the first half of a pair.

    def needs_repair(self, frames: list[SSEEvent]) -> bool:
        """One check for all the frames of a read, which nearly always pass it."""
        joined = b"\n".join([data for _, data in frames])
        return bool(self._held or _ANY_SURROGATE.search(joined)) or not _is_utf8(joined)

    def repair_frames(self, event: bytes, data: bytes) -> list[SSEEvent]:
        """The frames that are ready. A server that cuts UTF-16 text may send the second half in the next frame."""
        ready = []
        if self._held:
            if low := _STARTS_WITH_LOW.search(data):
                self._tolerate(BROKEN_CHARACTER)
                held_event, held = self._held
                self._held = held_event, _ENDS_WITH_HIGH.sub(lambda m: m[0] + low[0] if m["half"] else m[0], held)
                data = _STARTS_WITH_LOW.sub(b"", data)
            ready = self.flush()
        if not _ANY_SURROGATE.search(data):
            ready.append((event, self._replace_invalid_utf8(data)))
        elif any(match["half"] for match in _ENDS_WITH_HIGH.finditer(data)):
            self._held = event, data
        else:
            ready.append((event, self.repair(data)))
        return ready

    def flush(self) -> list[SSEEvent]:
        held, self._held = self._held, None
        return [(held[0], self.repair(held[1]))] if held else []

    def repair(self, data: bytes) -> bytes:
        repaired = _ESCAPES.sub(lambda match: rb"\ufffd" if match["half"] else match[0], data)
        if repaired != data:
            self._tolerate(BROKEN_CHARACTER)
        return self._replace_invalid_utf8(repaired)

    def _replace_invalid_utf8(self, data: bytes) -> bytes:
        if _is_utf8(data):
            return data
        self._tolerate(BROKEN_CHARACTER)
        return data.decode(errors="replace").encode()


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
