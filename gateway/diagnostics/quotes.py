"""Removes from a provider's error what it quotes from the request's messages.

A quote may be escaped, cut at any character, or have no quotation marks. So the texts are compared in lower case,
without escapes, spaces and punctuation. A run of words that the messages also contain is removed, unless it is
short and has only the ordinary words of an error message.
"""

import html
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from gateway.core.unicode import replace_lone_surrogates
from gateway.diagnostics.vocabulary import ERROR_VOCABULARY

REMOVED = "[…]"

_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"\\{1,16}(?:u([0-9a-fA-F]{4})|[nrt]|(?=[\"'/]))|((?:\\{1,16}x[0-9a-fA-F]{2}|%[0-9A-F]{2})+)")
_HEX_BYTE = re.compile(r"[0-9a-fA-F]{2}")
_LONG_RUN = 5  # This many ordinary words in the same order are a quote too.
_MIN_FRAGMENT = 4  # A shorter word is inside some longer one by chance, so it must match a whole word.
_MAX_INDEX_DIGITS = 3  # A shorter number is usually a position, as in `messages[12]`.
_MAX_COMPARED = 4_000_000  # Characters of messages. Above it, only the ordinary words of an error are kept.
_MAX_ENCODED = 4096  # Of a file in base64, a provider quotes only the start or the end.

# The parts of a request's body that are not messages.
_TOOL_FIELDS = frozenset({"tools", "functions"})
_NAME_FIELDS = frozenset({"model", "role", "type"})
# In these objects the keys are the user's data too.
_DATA_FIELDS = frozenset({"arguments", "args", "input", "response", "result", "metadata"})


class QuoteRemover:
    def __init__(self, bodies: Iterable[Any]) -> None:
        """`bodies` are the requests that the provider may quote."""
        self._names: set[str] = set()
        texts = {
            _shorten_if_base64(text): None for body in bodies for text in self._extract_texts_and_collect_names(body)
        }
        self._too_large = sum(map(len, texts)) > _MAX_COMPARED
        words = [] if self._too_large else [split_into_words(text) for text in texts]
        self._messages = "".join(f"\n{''.join(each)}\n" for each in words)
        self._short_words = {word for each in words for word in each if len(word) < _MIN_FRAGMENT}
        self._ordinary = ERROR_VOCABULARY.union(*map(split_into_words, self._names))

    def __call__(self, text: str) -> str:
        text = unescape(text)
        matches = list(_WORD.finditer(text))
        pieces, position, previous = [], 0, None
        for index in sorted(self._find_quoted_word_indexes([match[0].casefold() for match in matches])):
            if previous != index - 1:
                pieces += [text[position : matches[index].start()], REMOVED]
            position, previous = matches[index].end(), index
        return "".join([*pieces, text[position:]])

    def _find_quoted_word_indexes(self, words: list[str]) -> set[int]:
        if self._too_large:
            return {index for index, word in enumerate(words) if not self._is_common_error_word(word)}
        quoted: set[int] = set()
        end = 0
        for start in range(len(words)):
            previous_end = end = max(start, end)
            while end < len(words) and "".join(words[start : end + 1]) in self._messages:
                end += 1
            if end > previous_end and self._is_quote(words[start:end]):
                quoted.update(range(start, end))
        return quoted

    def _is_quote(self, run: list[str]) -> bool:
        if len(run) == 1 and len(run[0]) < _MIN_FRAGMENT and run[0] not in self._short_words:
            return False
        is_whole_message = len(run) > 1 and f"\n{''.join(run)}\n" in self._messages
        return len(run) >= _LONG_RUN or is_whole_message or not all(map(self._is_common_error_word, run))

    def _is_common_error_word(self, word: str) -> bool:
        if word in self._ordinary or (word.isdecimal() and len(word) <= _MAX_INDEX_DIGITS):
            return True
        return all(part in ERROR_VOCABULARY for part in word.split("_"))

    def _extract_texts_and_collect_names(self, body: Any) -> Iterator[str]:
        """Yields the texts of the messages, and collects the names of fields and tools in `_names`."""
        pending: list[tuple[str, Any, bool, bool]] = [("", body, False, False)]
        while pending:
            field, value, in_tools, in_data = pending.pop()
            value = as_builtins(value)
            if isinstance(value, dict):
                in_data = in_data or (field in _DATA_FIELDS and not in_tools)
                if in_data:
                    yield from map(str, value)
                else:
                    self._names.update(map(str, value))
                for key, child in value.items():
                    pending.append((key, child, in_tools or (not field and key in _TOOL_FIELDS), in_data))
            elif isinstance(value, list | tuple):
                pending += [("[]", child, in_tools, in_data) for child in value]
            elif in_tools or (field in _NAME_FIELDS and not in_data):
                if isinstance(value, str) and (field == "name" or field in _NAME_FIELDS):
                    self._names.add(value)
            elif isinstance(value, str) or (in_data and isinstance(value, int | float)):
                yield str(value)


def as_builtins(value: Any) -> Any:
    """One level of a request's body as plain JSON values. An encoder may put structs and raw JSON into a body."""
    if isinstance(value, msgspec.Raw):
        try:
            return msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError):
            return bytes(value).decode(errors="replace")
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else value


def split_into_words(text: str) -> list[str]:
    return _WORD.findall(unescape(text).casefold())


def unescape(text: str) -> str:
    """Decodes the escapes of JSON, Python, URLs and HTML, however many times they were applied."""
    return replace_lone_surrogates(_ESCAPE.sub(_decode_escape, html.unescape(text)))


def _decode_escape(match: re.Match[str]) -> str:
    if match[1]:
        return chr(int(match[1], 16))
    if match[2]:
        return bytes.fromhex("".join(_HEX_BYTE.findall(match[2]))).decode(errors="replace")
    return "" if match[0].endswith("\\") else " "


def _shorten_if_base64(text: str) -> str:
    is_encoded = len(text) > 2 * _MAX_ENCODED and text.isascii() and " " not in text and '"' not in text
    return f"{text[:_MAX_ENCODED]} {text[-_MAX_ENCODED:]}" if is_encoded else text
