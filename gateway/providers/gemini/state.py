"""What Gemini wants back, packed for the client to keep. A payload is one of these JSON objects:

    {"signature": "…", "call": 0}   the signature of that call of its reply, counted from 0
    {"signature": "…"}              the signature of the text before it
    {"steps": [parts]}              what hosted tools wrote; empty for a step that Gemini only reported

Clients save these, so the forms must stay readable.
"""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gateway.providers.gemini.frames import StepPart
from gateway.providers.state_payload import parse_payload

_BASE64 = re.compile(r"[\w+/-]+={0,2}", re.ASCII)


class StatePayload(Struct, omit_defaults=True):
    signature: str | None = None
    call: Annotated[int, Meta(ge=0)] | None = None
    steps: list[StepPart] | None = None


_decode = msgspec.json.Decoder(StatePayload).decode


def unpack(payload: bytes) -> StatePayload | None:
    """None, unless it is what we pack. A client can seal anything, so only known fields reach the provider."""
    kept = parse_payload(payload, _decode)
    if kept is None:
        return None
    if kept.steps is None:
        return kept if _BASE64.fullmatch(kept.signature or "") else None
    return kept if all(map(_is_sound, kept.steps)) else None


def holds_steps(state: bytes) -> bool:
    return state.startswith(b'{"steps"') and unpack(state) is not None


def _is_sound(part: StepPart) -> bool:
    held = (part.executable_code, part.code_execution_result, part.tool_call, part.tool_response)
    return held.count(None) == 3 and (part.thought_signature is None or bool(_BASE64.fullmatch(part.thought_signature)))
