"""Which of a schema's patterns an engine that runs in linear time can read, and how they are spelt for it."""

import re

import msgspec

_PATTERN = re.compile(rb'"pattern":("(?:[^"\\]|\\.)*+")')
# Matching every escape keeps a scan in step, so that `\\1` is no back-reference.
_BEYOND = re.compile(r"(\\[1-9k]|\(\?<?[=!]|\{(?:\d{0,3},)?\d{4})|\\.", re.DOTALL)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\u\{([0-9a-fA-F]{1,6})\}|\\.", re.DOTALL)


def is_unchecked(pattern: str) -> bool:
    return any(_BEYOND.findall(pattern))


def has_unchecked_pattern(schema: bytes) -> bool:
    return any(is_unchecked(msgspec.json.decode(found)) for found in _PATTERN.findall(schema))


def for_re2(pattern: str) -> str:
    return _ESCAPE.sub(lambda found: rf"\x{{{code}}}" if (code := found[1] or found[2]) else found[0], pattern)
