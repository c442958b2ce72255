"""Reasoning that a server wants back. It returns in the very field in which it came, so no table need say which.

The state holds the text itself, since a client may keep the state and drop the text. Clients save it: a field here
may be added, and never renamed.
"""

from collections.abc import Iterable
from typing import Literal

import msgspec

from gateway.providers.state_payload import encode_payload, parse_payload

# A field of the message, Mistral's part of the content, or tags at the start of the text.
Place = Literal["reasoning_content", "reasoning", "thinking", "tags"]


class Detail(msgspec.Struct, omit_defaults=True):
    """One of OpenRouter's `reasoning_details`, or a fragment of one."""

    type: str
    text: str | None = None
    summary: str | None = None
    data: str | None = None
    signature: str | None = None
    id: str | None = None
    format: str | None = None
    index: int | None = None


class StatePayload(msgspec.Struct, omit_defaults=True):
    place: Place = "reasoning_content"
    text: str = ""
    details: list[Detail] = []


_decode = msgspec.json.Decoder(StatePayload).decode


def pack_state(past: StatePayload) -> bytes:
    return encode_payload(past, compress=True)


def unpack_state(payload: bytes) -> StatePayload | None:
    return parse_payload(payload, _decode, may_be_compressed=True)


def merged(fragments: Iterable[Detail]) -> list[Detail]:
    """A signature comes alone and last, and ends its block."""
    blocks: list[list[Detail]] = []
    for fragment in fragments:
        last = blocks[-1][-1] if blocks else None
        if last and (last.type, last.index) == (fragment.type, fragment.index) and not (last.signature or last.data):
            blocks[-1].append(fragment)
        else:
            blocks.append([fragment])
    return [_whole(block) for block in blocks]


def _whole(block: list[Detail]) -> Detail:
    return msgspec.structs.replace(
        block[-1],
        text=_joined([fragment.text for fragment in block]),
        summary=_joined([fragment.summary for fragment in block]),
        id=next((fragment.id for fragment in block if fragment.id), None),
        format=next((fragment.format for fragment in block if fragment.format), None),
    )


def _joined(pieces: list[str | None]) -> str | None:
    given = [piece for piece in pieces if piece is not None]
    return "".join(given) if given else None
