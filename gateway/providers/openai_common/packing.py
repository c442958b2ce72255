"""State as bytes: a JSON object, or that object under zlib. Clients save it, so both forms must stay readable."""

import zlib
from typing import TypeVar

import msgspec

T = TypeVar("T")

_WORTH_COMPRESSING = 1024
_MAX_RATIO = 16  # It comes back as untrusted input, which must not grow without bound.


def pack(state: msgspec.Struct, *, compress: bool) -> bytes:
    plain = msgspec.json.encode(state)
    if not compress or len(plain) < _WORTH_COMPRESSING:
        return plain
    packed = zlib.compress(plain)
    return packed if len(packed) < len(plain) < _MAX_RATIO * len(packed) else plain


def unpack(payload: bytes, decoder: msgspec.json.Decoder[T]) -> T | None:
    """None for anything that `pack` did not make."""
    try:
        if not payload.startswith(b"{"):
            payload = zlib.decompressobj().decompress(payload, _MAX_RATIO * len(payload))
        return decoder.decode(payload)
    except (zlib.error, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
