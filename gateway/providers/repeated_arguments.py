"""Removes what a server adds around a call's arguments: `{}` before or after them, or a second copy of them.

Two different objects are passed on unchanged, because it is not clear which one the model meant.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from gateway.core.delta import ArgumentsDelta, CallStart, Delta
from gateway.core.rules import Rule
from gateway.providers.normalize import exact_json
from gateway.providers.rules import REPEATED_ARGUMENTS

EMPTY_OBJECT = re.compile(r"\s*\{\s*\}\s*")
_NOT_SPACE = re.compile(r"\S")
_SPECIAL_IN_STRING = re.compile(r'["\\]')
_SPECIAL_OUTSIDE_STRING = re.compile(r'["{}]')


class RepeatedArgumentsFilter:
    def __init__(self, tolerate: Callable[[Rule], None]) -> None:
        self._tolerate = tolerate
        self._calls: dict[int, _ArgumentsDeduplicator] = {}

    def __call__(self, deltas: Iterable[Delta]) -> Iterator[Delta]:
        for delta in deltas:
            if type(delta) is ArgumentsDelta and delta.index in self._calls:
                if fragment := self._calls[delta.index].add(delta.fragment):
                    yield ArgumentsDelta(delta.index, fragment)
                continue
            if type(delta) is CallStart and delta.kind is None:  # A custom tool's input is not JSON.
                self._calls[delta.index] = _ArgumentsDeduplicator(self._tolerate)
            yield delta

    def flush(self) -> Iterator[Delta]:
        return (ArgumentsDelta(index, held) for index, call in self._calls.items() if (held := call.buffered_text()))


def is_same_json(first: str, second: str) -> bool:
    try:
        return exact_json.dumps(exact_json.loads(first)) == exact_json.dumps(exact_json.loads(second))
    except exact_json.ERRORS:
        return first == second


class _ArgumentsDeduplicator:
    def __init__(self, tolerate: Callable[[Rule], None]) -> None:
        self._tolerate = tolerate
        self._scanner = _ObjectEndScanner()
        self._pieces: list[str] = []  # Of the object that is being read.
        self._first = ""  # The first complete object. It has been sent.
        self._placeholder = ""  # A leading `{}`. It is sent only if nothing follows it.
        self._passes_all = False

    def add(self, fragment: str) -> str:
        """Returns the text to send now."""
        ready, start = "", 0
        while start < len(fragment) and not self._passes_all:
            if not self._scanner.depth:
                if not (opening := _NOT_SPACE.search(fragment, start)):
                    break
                if opening[0] != "{":
                    ready, self._placeholder, self._passes_all = ready + self._placeholder, "", True
                    break
                if self._placeholder:
                    self._tolerate(REPEATED_ARGUMENTS)
                    self._placeholder = ""
            end = self._scanner.scan(fragment, start)
            ready += self._add_piece_and_get_sendable_text(fragment[start:end])
            start = end
        return ready + fragment[start:]

    def buffered_text(self) -> str:
        return "".join(self._pieces) if self._first else self._placeholder

    def _add_piece_and_get_sendable_text(self, piece: str) -> str:
        self._pieces.append(piece)
        if self._scanner.depth:
            return "" if self._first else piece
        whole, self._pieces = "".join(self._pieces), []
        if self._first:
            if EMPTY_OBJECT.fullmatch(whole) or is_same_json(whole, self._first):
                self._tolerate(REPEATED_ARGUMENTS)
                return ""
            self._passes_all = True
            return whole
        if piece == whole and EMPTY_OBJECT.fullmatch(whole):
            self._placeholder = whole
            return ""
        self._first = whole
        return piece


class _ObjectEndScanner:
    """Finds the end of a JSON object that arrives in fragments. It reads each character once."""

    def __init__(self) -> None:
        self.depth = 0
        self._in_string = self._after_backslash = False

    def scan(self, text: str, position: int) -> int:
        """Returns the position after the object's closing brace, or the length of the text."""
        position += self._after_backslash
        while found := (_SPECIAL_IN_STRING if self._in_string else _SPECIAL_OUTSIDE_STRING).search(text, position):
            position = found.end()
            if found[0] == "\\":
                position += 1
            elif found[0] == '"':
                self._in_string = not self._in_string
            else:
                self.depth += 1 if found[0] == "{" else -1
                if not self.depth:
                    self._after_backslash = False
                    return position
        self._after_backslash = position > len(text)
        return len(text)
