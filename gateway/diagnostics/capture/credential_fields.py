"""Masks the fields in which a client may put a credential. The gateway refuses them, so they are never sent on."""

import re

_TEXT_KEYS = rb"api_?key|authorization(?:_?token)?|credentials|access_?token|password"
_OBJECT_KEYS = rb"(?:extra_?|default_?)?headers"
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_KEY = re.compile(rb'"(?=(?:%b|%b)")' % (_TEXT_KEYS, _OBJECT_KEYS), re.IGNORECASE)
# A backslash outside a string ends the search for an object's end. Otherwise each `"headers":{\"` would start a search
# through the whole body.
_FIELD = re.compile(
    rb'("(?:%b)"\s*:\s*)%b|("%b"\s*:\s*)\{(?:[^"{}\\]++|%b)*+\}' % (_TEXT_KEYS, _STRING, _OBJECT_KEYS, _STRING),
    re.IGNORECASE,
)
_WINDOW = 2**18  # A search holds the GIL, so one search through a whole body would block the event loop.
_MAX_KEY = 32


def mask_credential_fields(content: bytes) -> bytes:
    """The body need not be valid JSON."""
    masked, position = bytearray(), 0
    for start in range(0, len(content), _WINDOW):
        for key in _KEY.finditer(content, start, start + _WINDOW + _MAX_KEY):
            if position <= key.start() < start + _WINDOW and (field := _FIELD.match(content, key.start())):
                masked += content[position : key.start()] + (field[1] + b'"***"' if field[1] else field[2] + b"{}")
                position = field.end()
    return bytes(masked) + content[position:] if position else content
