"""The envelope: a string in which the client stores data that the gateway needs on the next turn.

    gw1_ base64url(origin: 4 bytes, CRC-32 of origin and payload: 4 bytes, payload)

It is sent in a call id or in `encrypted_content`. Clients save it with their conversations, so this format must always
stay readable. It is neither secret nor trusted: the checksum only detects damage.
"""

import base64
import hashlib
import zlib

from msgspec import Struct

PREFIX = "gw1_"
_CALL_PREFIX = "call_"
_STATE_CALL_PREFIX = _CALL_PREFIX + PREFIX
_NO_ORIGIN = bytes(4)


class ProviderState(Struct, frozen=True):
    """Data that a provider needs back on later turns (`payload`), and a hash of who issued it (`origin`)."""

    origin: bytes
    payload: bytes


UNREADABLE_STATE = ProviderState(b"", b"")  # Not made by this gateway, or damaged. It matches no origin.


def hash_origin(*names: str) -> bytes:
    return hashlib.sha256("\n".join(names).encode()).digest()[:4]


def encode_state(state: ProviderState) -> str:
    packed = state.origin + _checksum(state) + state.payload
    return PREFIX + base64.urlsafe_b64encode(packed).rstrip(b"=").decode()


def decode_state(envelope: str) -> ProviderState:
    if not envelope.startswith(PREFIX):
        return UNREADABLE_STATE
    try:
        packed = base64.urlsafe_b64decode(envelope[len(PREFIX) :] + "==")
    except ValueError:
        return UNREADABLE_STATE
    state = ProviderState(packed[:4], packed[8:])
    return state if packed[4:8] == _checksum(state) else UNREADABLE_STATE


def encode_state_as_call_id(state: ProviderState) -> str:
    """A payload of up to 33 bytes gives an id of up to 64 characters, which every client and provider keeps."""
    return _CALL_PREFIX + encode_state(state)


def decode_state_from_call_id(call_id: str) -> ProviderState | None:
    return decode_state(call_id[len(_CALL_PREFIX) :]) if call_id.startswith(_STATE_CALL_PREFIX) else None


def encode_summary_as_envelope(summary: str) -> str:
    """A summary is the only copy of its history, so it has no origin and can be read on every route."""
    return encode_state(ProviderState(_NO_ORIGIN, summary.encode()))


def decode_summary_from_envelope(envelope: str) -> str | None:
    state = decode_state(envelope)
    return state.payload.decode(errors="replace") if state.origin == _NO_ORIGIN else None


def _checksum(state: ProviderState) -> bytes:
    return zlib.crc32(state.payload, zlib.crc32(state.origin)).to_bytes(4)
