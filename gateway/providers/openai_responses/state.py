"""What goes back to a Responses server: reasoning, or a web search that it ran.

Clients save this state: a field here may be added, and never renamed.
"""

import msgspec

from gateway.providers.state_payload import encode_payload, parse_payload


class Thought(msgspec.Struct, omit_defaults=True):
    """OpenAI seals its reasoning. A server of open weights gives the text, and may want the item's id with it."""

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
    before: str = ""  # The type of the item that the thoughts led to. OpenAI refuses them without it.


_decode = msgspec.json.Decoder(StatePayload).decode


def pack_state(past: StatePayload) -> bytes:
    return encode_payload(past, compress=any(thought.text for thought in past.thoughts))


def unpack_state(payload: bytes) -> StatePayload | None:
    return parse_payload(payload, _decode, may_be_compressed=True)


def holds_search(state: bytes) -> bool:
    past = unpack_state(state) if state.startswith(b'{"search":') else None
    return bool(past and past.search)
