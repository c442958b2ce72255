"""The id of a tool call, which is the one field that every Chat client sends back untouched.

A call with no kept thought before it has the id that the provider's reader gave it. Any other has an envelope whose
origin is the letters `chat`, and whose payload is

    zlib(MessagePack([the reader's id, place, [[place, thought's text, [state's origin, state's payload]], ...]]))

A place is the count of the characters of `content` that came before. The thought's text is here because a signature
may cover it, and `reasoning_content` is no standard field. Clients save these ids, so this format must stay readable.
"""

import msgspec
from msgspec import Struct

from gateway.core import compression
from gateway.core.envelope import ProviderState, decode_call_id, encode_call_id

_ORIGIN = b"chat"


class PackedThought(Struct, frozen=True, array_like=True):
    place: int
    text: str
    state: tuple[bytes, bytes]


class PackedCallId(Struct, frozen=True, array_like=True):
    id: str
    place: int
    thoughts: list[PackedThought]


_decoder = msgspec.msgpack.Decoder(PackedCallId)


def pack(carried: PackedCallId) -> str:
    if not carried.thoughts:
        return carried.id
    plain = msgspec.msgpack.encode(carried)
    packed = compression.compress(plain)
    return encode_call_id(ProviderState(_ORIGIN, packed))


def unpack(call_id: str) -> PackedCallId | None:
    """None for an id that carries no thoughts, or that is damaged."""
    sealed = decode_call_id(call_id)
    if sealed is None or sealed.origin != _ORIGIN:
        return None
    try:
        return _decoder.decode(compression.decompress(sealed.payload))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
