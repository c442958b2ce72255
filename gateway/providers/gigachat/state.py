"""GigaChat's state id and call id, packed into the `call_id` that the client keeps.

    one byte of flags, then 16 bytes of state id and 16 of call id; or, for ids that are not UUIDs, a JSON array

A hosted tool run has no call id, so its state id goes into a reasoning item: the byte 4, then the id as text.
Clients save these, so all three forms must stay readable.
"""

import os
from contextlib import suppress
from uuid import UUID

import msgspec

from gateway.core.envelope import ProviderState, encode_state_as_call_id
from gateway.core.ids import new_id

_HAS_STATE, _HAS_CALL = 1, 2
_HOSTED_RUN_PREFIX = b"\x04"


def pack_ids_into_call_id(origin: bytes, state_id: str | None, call_id: str | None) -> str:
    if not (state_id or call_id):
        return new_id("call")
    # Where the server gave no call id, random bytes keep the calls of one state id apart.
    try:
        flags = _HAS_STATE * bool(state_id) | _HAS_CALL * bool(call_id)
        payload = bytes([flags]) + _pack_id(state_id) + _pack_id(call_id)
    except ValueError:
        payload = msgspec.json.encode([state_id, call_id, os.urandom(4).hex()])
    return encode_state_as_call_id(ProviderState(origin, payload))


def unpack_state_and_call_ids(payload: bytes | None) -> tuple[str | None, str | None]:
    """The state id and the call id, each if there was one."""
    if payload and payload[0] <= _HAS_STATE | _HAS_CALL and len(payload) == 33:
        return (
            _unpack_id(payload[1:17]) if payload[0] & _HAS_STATE else None,
            _unpack_id(payload[17:]) if payload[0] & _HAS_CALL else None,
        )
    if payload:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(payload, type=tuple[str | None, str | None, str])[:2]
    return None, None


def encode_hosted_run_state(origin: bytes, state_id: str) -> ProviderState:
    return ProviderState(origin, _HOSTED_RUN_PREFIX + state_id.encode())


def hosted_run_state_id(payload: bytes | None) -> str | None:
    return payload[1:].decode(errors="replace") if payload and payload.startswith(_HOSTED_RUN_PREFIX) else None


def _pack_id(text: str | None) -> bytes:
    if not text:
        return os.urandom(16)
    packed = UUID(text).bytes
    if _unpack_id(packed) != text:
        raise ValueError("the id is not a UUID in canonical form")
    return packed


def _unpack_id(packed: bytes) -> str:
    digits = packed.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
