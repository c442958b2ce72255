"""JSON with comments and trailing commas, edited in place.

Both are blanked out with spaces. What is left is plain JSON at the same offsets, in which the standard decoder finds
where each value starts and ends; the edits are then made in the original text.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*(?s:.*?)\*/)|/\*(?s:.*)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[}}\]])")
_BETWEEN = re.compile(r"[\s:,]*")
_INDENT = re.compile(r'^([ \t]+)"', re.MULTILINE)
_WORDS = re.compile(r"\[\n[^][{}]*\]")
_DECODER = json.JSONDecoder()

Edit = tuple[int, int, str]


def loads(text: str) -> dict[str, Any]:
    plain = _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))
    try:
        value = json.loads(plain) if plain.strip() else {}
    except RecursionError:
        raise ValueError("it is nested too deep") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def merged(text: str, settings: dict[str, Any]) -> str:
    """Objects are merged, and other values replaced. No character is touched that need not be."""
    loads(text)
    if not _blanked(_COMMENT, text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    editor = _Editor(text)
    for start, end, new in sorted(editor.edits(editor.plain.index("{"), settings, 1), key=lambda edit: edit[0])[::-1]:
        text = text[:start] + new + text[end:]
    return text


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._uncommented = _blanked(_COMMENT, text)
        self.plain = _blanked(_TRAILING_COMMA, self._uncommented)
        self._indent = found[1] if (found := _INDENT.search(self.plain)) else "  "

    def edits(self, opening: int, settings: dict[str, Any], depth: int) -> Iterator[Edit]:
        members, end, at = {}, None, self._next(opening + 1)
        while self.plain[at] != "}":
            key, end = _DECODER.raw_decode(self.plain, at)
            start = self._next(end)
            value, end = _DECODER.raw_decode(self.plain, start)
            members[key], at = (value, start, end), self._next(end)

        added = []
        for key, wanted in settings.items():
            if key not in members:
                added.append(f"\n{self._indent * depth}{self._dumps(key, depth)}: {self._dumps(wanted, depth)}")
                continue
            value, start, stop = members[key]
            if isinstance(wanted, dict) and isinstance(value, dict):
                yield from self.edits(start, wanted, depth + 1)
            elif value != wanted:
                yield start, stop, self._dumps(wanted, depth)
        if added:
            if end is not None and "," not in self._uncommented[end:at]:
                yield end, end, ","
            # After any comment that follows the last member.
            yield len(self._text[:at].rstrip()), at, f"{','.join(added)}\n{self._indent * (depth - 1)}"

    def _next(self, at: int) -> int:
        return found.end() if (found := _BETWEEN.match(self.plain, at)) else at

    def _dumps(self, value: Any, depth: int) -> str:
        text = json.dumps(value, indent=self._indent, ensure_ascii=False)
        text = _WORDS.sub(lambda words: re.sub(r"\n\s*", "", words[0].replace(",\n", ", \n")), text)
        return text.replace("\n", f"\n{self._indent * depth}")


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Line breaks stay, so that an error names the right line."""
    return pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[0]) if found[1] else found[0], text)
