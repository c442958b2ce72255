"""What goes back to a Responses server: reasoning, or a web search that it ran.

Clients save this state: a field here may be added, and never renamed.
"""

import msgspec

from gateway.providers.openai_common.packing import pack, unpack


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


_decoder = msgspec.json.Decoder(StatePayload)


def pack_state(past: StatePayload) -> bytes:
    return pack(past, compress=any(thought.text for thought in past.thoughts))


def unpack_state(payload: bytes) -> StatePayload | None:
    return unpack(payload, _decoder)


def holds_search(payload: bytes) -> bool:
    past = unpack_state(payload) if payload.startswith(b'{"search":') else None
    return bool(past and past.search)
