"""Writes `1000.0` as `1000` in the arguments of a call, while they stream.

JSON Schema says that the two are equal, but Codex and other typed clients reject the first.
"""

import re
from functools import cached_property
from typing import Any

import msgspec

from gateway.core.subschemas import COMBINATORS

# A fraction of zeros, or the end of a fragment that may become one.
_ZERO_FRACTION = re.compile(r"\.(?:0{1,20}(?=[\s,}\]])|0{0,20}\Z)")
_ENDS_WITH_INTEGER = re.compile(r"[\s:,\[]-?\d+\Z")
_TAIL_LENGTH = 40


class ZeroFractionStripper:
    """Changes only a property that the schema declares as a number. Other values are the user's data."""

    def __init__(self, schema: bytes | None) -> None:
        self.changed = False
        self.held = ""  # The end of a number, until the next fragment shows whether it is whole.
        self._schema = schema
        self._unscanned: list[str] = []  # Most calls have no such fraction, and are never scanned.
        self._in_string = False
        self._last_string = ""  # Before a number, this is the name of its property.
        self._tail = ""

    def __call__(self, fragment: str) -> str:
        text, self.held = self.held + fragment, ""
        if "." not in text:
            self._unscanned.append(text)
            return text
        passed, scanned, copied = [], 0, 0
        for fraction in _ZERO_FRACTION.finditer(text):
            self._track_json_position(text[scanned : fraction.start()])
            scanned = fraction.start()
            if self._follows_declared_number():
                passed.append(text[copied:scanned])
                scanned = copied = fraction.end()
                if copied == len(text):
                    self.held = fraction[0]
                else:
                    self.changed = True
        self._unscanned.append(text[scanned:])
        return "".join(passed) + text[copied:]

    def _track_json_position(self, latest: str) -> None:
        text, self._unscanned = "".join(self._unscanned) + latest, []
        pieces = text.replace("\\\\", "").replace('\\"', "").split('"')
        self._in_string ^= len(pieces) % 2 == 0
        if len(pieces) > 1:
            self._last_string = pieces[-2]
        self._tail = (self._tail + text)[-_TAIL_LENGTH:]

    def _follows_declared_number(self) -> bool:
        return (
            not self._in_string
            and bool(_ENDS_WITH_INTEGER.search(self._tail))
            and self._last_string in self._number_property_names
        )

    @cached_property
    def _number_property_names(self) -> set[str]:
        """The names of the properties, at any depth, that take a number or a list of numbers."""
        names: set[str] = set()
        pending: list[tuple[str | None, Any]] = [(None, msgspec.json.decode(self._schema or b"{}"))]
        while pending:
            name, node = pending.pop()
            if isinstance(node, list):
                pending += [(name, each) for each in node]
            elif isinstance(node, dict):
                kinds = kind if isinstance(kind := node.get("type"), list) else [kind]
                if name is not None and ("integer" in kinds or "number" in kinds):
                    names.add(name)
                for keyword, value in node.items():
                    if keyword == "properties" and isinstance(value, dict):
                        pending += value.items()
                    else:
                        pending.append((name if keyword in (*COMBINATORS, "items") else None, value))
        return names
