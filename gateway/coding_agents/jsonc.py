"""JSON with comments and trailing commas, edited in place.

Comments and trailing commas are replaced with spaces. The result is plain JSON with the same offsets, so the standard
decoder can find where each value starts and ends. The edits are then made in the original text.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*(?s:.*?)\*/)|/\*(?s:.*)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[}}\]])")
_SEPARATORS = re.compile(r"[\s:,]*")
_INDENT = re.compile(r'^([ \t]+)"', re.MULTILINE)
_FLAT_ARRAY = re.compile(r"\[\n[^][{}]*\]")
_DECODER = json.JSONDecoder()

Edit = tuple[int, int, str]


def loads(text: str) -> dict[str, Any]:
    plain = _mask_with_spaces(_TRAILING_COMMA, _mask_with_spaces(_COMMENT, text))
    try:
        value = json.loads(plain) if plain.strip() else {}
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def merged(text: str, settings: dict[str, Any]) -> str:
    """Merge objects and replace other values. The rest of the text does not change."""
    loads(text)
    if not _mask_with_spaces(_COMMENT, text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    editor = _JsoncEditor(text)
    for start, end, new in sorted(editor.edits(editor.plain.index("{"), settings, 1), key=lambda edit: edit[0])[::-1]:
        text = text[:start] + new + text[end:]
    return text


class _JsoncEditor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._uncommented = _mask_with_spaces(_COMMENT, text)
        self.plain = _mask_with_spaces(_TRAILING_COMMA, self._uncommented)
        self._indent = match[1] if (match := _INDENT.search(self.plain)) else "  "

    def edits(self, open_brace: int, settings: dict[str, Any], depth: int) -> Iterator[Edit]:
        members, end, position = {}, None, self._skip_separators(open_brace + 1)
        while self.plain[position] != "}":
            key, end = _DECODER.raw_decode(self.plain, position)
            start = self._skip_separators(end)
            value, end = _DECODER.raw_decode(self.plain, start)
            members[key], position = (value, start, end), self._skip_separators(end)

        added = []
        for key, new_value in settings.items():
            if key not in members:
                added.append(
                    f"\n{self._indent * depth}{self._format_json(key, depth)}: {self._format_json(new_value, depth)}"
                )
                continue
            value, start, stop = members[key]
            if isinstance(new_value, dict) and isinstance(value, dict):
                yield from self.edits(start, new_value, depth + 1)
            elif value != new_value:
                yield start, stop, self._format_json(new_value, depth)
        if added:
            if end is not None and "," not in self._uncommented[end:position]:
                yield end, end, ","
            # Insert after any comment that follows the last member.
            yield len(self._text[:position].rstrip()), position, f"{','.join(added)}\n{self._indent * (depth - 1)}"

    def _skip_separators(self, position: int) -> int:
        return match.end() if (match := _SEPARATORS.match(self.plain, position)) else position

    def _format_json(self, value: Any, depth: int) -> str:
        text = json.dumps(value, indent=self._indent, ensure_ascii=False)
        text = _FLAT_ARRAY.sub(lambda array: re.sub(r"\n\s*", "", array[0].replace(",\n", ", \n")), text)
        return text.replace("\n", f"\n{self._indent * depth}")


def _mask_with_spaces(pattern: re.Pattern[str], text: str) -> str:
    """Replace the pattern's first group with spaces. Line breaks stay, so that an error names the right line."""
    return pattern.sub(lambda match: re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0], text)
