"""State as bytes: a JSON object, or that object under zlib. Clients save it, so both forms must stay readable."""

from typing import TypeVar

import msgspec

from gateway.core import compression

T = TypeVar("T")

_WORTH_COMPRESSING = 1024


def pack(state: msgspec.Struct, *, compress: bool) -> bytes:
    plain = msgspec.json.encode(state)
    if not compress or len(plain) < _WORTH_COMPRESSING:
        return plain
    packed = compression.compress(plain)
    return packed if len(packed) < len(plain) else plain


def unpack(payload: bytes, decoder: msgspec.json.Decoder[T]) -> T | None:
    """None for anything that `pack` did not make."""
    try:
        if not payload.startswith(b"{"):
            payload = compression.decompress(payload)
        return decoder.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
