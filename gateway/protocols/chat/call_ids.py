"""Packs reasoning state into the id of a tool call, the only field that every Chat client sends back unchanged.

A call with no reasoning state before it keeps the id from the provider's reader. Any other id is an envelope whose
origin is the letters `chat`, and whose payload is

    zlib(MessagePack([the reader's id, offset, [[offset, thought's text, [state's origin, state's payload]], ...]]))

An offset is the number of characters of `content` that came before. The thought's text is included because a signature
may cover it, and `reasoning_content` is not a standard field. Clients save these ids, so the format must stay readable.
"""

import msgspec
from msgspec import Struct

from gateway.core import compression
from gateway.core.envelope import ProviderState, decode_state_from_call_id, encode_state_as_call_id

_ORIGIN = b"chat"


class PackedThought(Struct, frozen=True, array_like=True):
    offset: int
    text: str
    state: tuple[bytes, bytes]


class PackedCallId(Struct, frozen=True, array_like=True):
    id: str
    offset: int
    thoughts: list[PackedThought]


_decoder = msgspec.msgpack.Decoder(PackedCallId)


def pack_call_id(call: PackedCallId) -> str:
    if not call.thoughts:
        return call.id
    encoded = msgspec.msgpack.encode(call)
    compressed = compression.compress(encoded)
    return encode_state_as_call_id(ProviderState(_ORIGIN, compressed))


def unpack_call_id(call_id: str) -> PackedCallId | None:
    """None for an id that carries no thoughts, or that is damaged."""
    envelope = decode_state_from_call_id(call_id)
    if envelope is None or envelope.origin != _ORIGIN:
        return None
    try:
        return _decoder.decode(compression.decompress(envelope.payload))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
