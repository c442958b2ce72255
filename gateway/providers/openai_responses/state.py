"""Reasoning or a web search that must be sent back to a Responses server on later turns.

Clients save this state, so fields may be added but never renamed.
"""

import msgspec

from gateway.providers.state_payload import encode_payload, parse_payload


class Thought(msgspec.Struct, omit_defaults=True):
    """One reasoning item. OpenAI encrypts it. Servers of open-weight models send text, and may need its id back."""

    encrypted: str = ""
    text: str = ""
    id: str | None = None


class Action(msgspec.Struct, omit_defaults=True):
    type: str
    query: str | None = None
    queries: list[str] | None = None
    url: str | None = None
    pattern: str | None = None


class StatePayload(msgspec.Struct, omit_defaults=True):
    search: Action | None = None
    thoughts: list[Thought] = []
    # The type of the item that followed the reasoning. OpenAI rejects reasoning without that item.
    before: str = ""


_decode = msgspec.json.Decoder(StatePayload).decode


def pack_state(state: StatePayload) -> bytes:
    return encode_payload(state, compress=any(thought.text for thought in state.thoughts))


def unpack_state(payload: bytes) -> StatePayload | None:
    return parse_payload(payload, _decode, may_be_compressed=True)


def has_web_search(state: bytes) -> bool:
    payload = unpack_state(state) if state.startswith(b'{"search":') else None
    return bool(payload and payload.search)
