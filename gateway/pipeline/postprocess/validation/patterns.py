"""Finds the schema patterns that RE2, a linear-time regex engine, cannot run, and converts the others to its syntax."""

import re

import msgspec

_PATTERN = re.compile(rb'"pattern":("(?:[^"\\]|\\.)*+")')
# Every escape is matched as a unit, so that `\\1` is not read as a back-reference.
_UNSUPPORTED_SYNTAX = re.compile(r"(\\[1-9k]|\(\?<?[=!]|\{(?:\d{0,3},)?\d{4})|\\.", re.DOTALL)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\u\{([0-9a-fA-F]{1,6})\}|\\.", re.DOTALL)


def has_unsupported_syntax(pattern: str) -> bool:
    return any(_UNSUPPORTED_SYNTAX.findall(pattern))


def has_unchecked_pattern(schema: bytes) -> bool:
    return any(has_unsupported_syntax(msgspec.json.decode(found)) for found in _PATTERN.findall(schema))


def translate_to_re2(pattern: str) -> str:
    return _ESCAPE.sub(lambda found: rf"\x{{{code}}}" if (code := found[1] or found[2]) else found[0], pattern)
