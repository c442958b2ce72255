"""The two fields in which a Gemini client keeps provider state for the gateway.

A part's `thoughtSignature` holds the thoughts that came before that part. It is an envelope whose origin is the letters
`gemi`, and whose payload is

    zlib(MessagePack([[[thought's text, state's origin, state's payload], ...], the provider's call id or nil]))

A call's `id` is the provider's id with a random suffix, because some providers repeat their ids on every turn. Unlike
on Chat Completions, it cannot hold thoughts: Gemini CLI puts it in a file name, and the session fails if that is too
long. Clients save both fields, so the formats must stay readable.
"""

import base64
import os
import re

import msgspec
from msgspec import Struct

from gateway.core import compression
from gateway.core.envelope import UNREADABLE_STATE, ProviderState, decode_state, decode_state_from_call_id, encode_state
from gateway.core.ids import new_id
from gateway.core.turn import Thought

_ORIGIN = b"gemi"
_TO_STANDARD, _TO_URL_SAFE = str.maketrans("-_", "+/"), str.maketrans("+/", "-_", "=")
# Google documents these for a call that has no real signature. An SDK may encode them as base64 once more.
_PLACEHOLDERS = frozenset(
    spelling
    for text in ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
    for spelling in (text, base64.urlsafe_b64encode(text.encode()).decode().rstrip("="))
)
_ID_SUFFIX = re.compile(r"-gw[0-9a-f]{12}\Z")
# Gemini CLI's file name has the id, the tool's name twice, and up to 20 more characters. The limit is 255 bytes.
_ROOM_IN_FILE_NAME = 235


class PackedThought(Struct, frozen=True, array_like=True):
    text: str
    origin: bytes
    payload: bytes


class Signature(Struct, frozen=True, array_like=True):
    thoughts: list[PackedThought]
    call_id: str | None = None  # The provider's id of this call, if it is too long to be given to the client.

    def unpacked_thoughts(self) -> list[Thought]:
        return [Thought(each.text, ProviderState(each.origin, each.payload)) for each in self.thoughts]


_FOREIGN = Signature([PackedThought("", UNREADABLE_STATE.origin, UNREADABLE_STATE.payload)])
_decoder = msgspec.msgpack.Decoder(Signature)


def encode_signature(signature: Signature) -> str:
    """The field's type is bytes, so it must be base64. A whole envelope, with its prefix, is URL-safe base64."""
    envelope = encode_state(ProviderState(_ORIGIN, compression.compress(msgspec.msgpack.encode(signature))))
    return envelope.translate(_TO_STANDARD) + "=" * (-len(envelope) % 4)


def decode_signature(text: str) -> Signature | None:
    """None for a placeholder. A signature that is damaged, or is not the gateway's, gives state that no route takes."""
    text = text.translate(_TO_URL_SAFE)
    if text in _PLACEHOLDERS:
        return None
    envelope = decode_state(text)
    if envelope.origin != _ORIGIN:
        return _FOREIGN
    try:
        return _decoder.decode(compression.decompress(envelope.payload))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _FOREIGN


def make_client_call_id(provider_id: str, name: str) -> tuple[str, str | None]:
    """The id for the client, and the provider's id if that must go into the signature."""
    # An id that is an envelope is already unique.
    unique = provider_id if decode_state_from_call_id(provider_id) else f"{provider_id}-gw{os.urandom(6).hex()}"
    if len(unique) + 2 * len(name) <= _ROOM_IN_FILE_NAME:
        return unique, None
    return new_id("call"), provider_id


def restore_provider_call_id(client_id: str, name: str | None) -> str:
    # Gemini CLI adds the tool's name to the ids that it stores, and does not remove it from every kind of request.
    call_id = client_id.removeprefix(f"{name}__")
    suffix = _ID_SUFFIX.search(call_id)
    return (call_id[: suffix.start()] if suffix else call_id) or client_id
