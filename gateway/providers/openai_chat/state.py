"""Reasoning that must be sent back to the server on later turns, in the same field that it came in.

The state contains the reasoning text, because a client may keep the state and drop the text. Clients save this
state, so fields may be added but never renamed.
"""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from gateway.providers.state_payload import encode_payload, parse_payload

# Where the reasoning was: in a message field, in Mistral's `thinking` content part, or in `<think>` tags.
ReasoningLocation = Literal["reasoning_content", "reasoning", "thinking", "tags"]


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
    place: ReasoningLocation = "reasoning_content"
    text: str = ""
    details: list[Detail] = []
    signature: str | None = None  # Of Mistral's `thinking` part.
    extra_content: dict[str, dict[str, Any]] = {}  # The `extra_content` of tool calls, by call id.


_decode = msgspec.json.Decoder(StatePayload).decode


def pack_state(state: StatePayload) -> bytes:
    return encode_payload(state, compress=True)


def unpack_state(payload: bytes) -> StatePayload | None:
    return parse_payload(payload, _decode, may_be_compressed=True)


def merge_reasoning_details(fragments: Iterable[Detail]) -> list[Detail]:
    """Merge streamed fragments into blocks. A signature arrives in its own fragment, which ends the block."""
    blocks: list[list[Detail]] = []
    for fragment in fragments:
        last = blocks[-1][-1] if blocks else None
        if last and (last.type, last.index) == (fragment.type, fragment.index) and not (last.signature or last.data):
            blocks[-1].append(fragment)
        else:
            blocks.append([fragment])
    return [_merge_block(block) for block in blocks]


def _merge_block(block: list[Detail]) -> Detail:
    return msgspec.structs.replace(
        block[-1],
        text=_join_or_none([fragment.text for fragment in block]),
        summary=_join_or_none([fragment.summary for fragment in block]),
        id=next((fragment.id for fragment in block if fragment.id), None),
        format=next((fragment.format for fragment in block if fragment.format), None),
    )


def _join_or_none(pieces: list[str | None]) -> str | None:
    present = [piece for piece in pieces if piece is not None]
    return "".join(present) if present else None
