"""Encodes and parses the payload of provider state: a JSON object, or that object compressed with zlib.

Clients save payloads, so both forms must stay readable. A payload that a client sends back is untrusted input.
"""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from gateway.core import compression

T = TypeVar("T")

_MIN_SIZE_TO_COMPRESS = 1024


def encode_payload(state: msgspec.Struct, *, compress: bool = False) -> bytes:
    plain = msgspec.json.encode(state)
    if not compress or len(plain) < _MIN_SIZE_TO_COMPRESS:
        return plain
    compressed = compression.compress(plain)
    return compressed if len(compressed) < len(plain) else plain


def parse_payload(payload: bytes, parse: Callable[[bytes], T], *, may_be_compressed: bool = False) -> T | None:
    """Call `parse` on the payload's JSON. Returns None if the payload is malformed."""
    try:
        if may_be_compressed and not payload.startswith(b"{"):
            payload = compression.decompress(payload)
        return parse(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
