"""Data that must be sent back to Gemini on later turns. The client stores it as provider state.

A payload is one of these JSON objects:

    {"signature": "…", "call": 0}   the signature of the reply's function call with that index
    {"signature": "…"}              the signature of the preceding text
    {"steps": [parts]}              hosted tool calls and results; empty if Gemini reported a run only in metadata

Clients save payloads, so these formats must stay readable.
"""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gateway.providers.gemini.frames import HostedToolPart
from gateway.providers.state_payload import parse_payload

_BASE64 = re.compile(r"[\w+/-]+={0,2}", re.ASCII)


class StatePayload(Struct, omit_defaults=True):
    signature: str | None = None
    call: Annotated[int, Meta(ge=0)] | None = None
    steps: list[HostedToolPart] | None = None


_decode = msgspec.json.Decoder(StatePayload).decode


def unpack_state(payload: bytes) -> StatePayload | None:
    """Returns None for an invalid payload. A client can forge one, so only known fields reach the provider."""
    state = parse_payload(payload, _decode)
    if state is None:
        return None
    if state.steps is None:
        return state if _BASE64.fullmatch(state.signature or "") else None
    return state if all(map(_is_valid_hosted_part, state.steps)) else None


def has_hosted_runs(state: bytes) -> bool:
    return state.startswith(b'{"steps"') and unpack_state(state) is not None


def _is_valid_hosted_part(part: HostedToolPart) -> bool:
    contents = (part.executable_code, part.code_execution_result, part.tool_call, part.tool_response)
    return contents.count(None) == 3 and (
        part.thought_signature is None or bool(_BASE64.fullmatch(part.thought_signature))
    )
