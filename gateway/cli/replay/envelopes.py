"""Looks inside the `gw1_` envelopes of a capture, to compare them and to redact them."""

import json
import re
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from gateway.core import compression
from gateway.core.envelope import (
    UNREADABLE_STATE,
    ProviderState,
    decode_state,
    decode_summary_from_envelope,
    encode_state,
)
from gateway.diagnostics.capture.format import dump_json
from gateway.protocols.chat import call_ids
from gateway.protocols.gemini.state import Signature, decode_signature, encode_signature
from gateway.protocols.messages.call_ids import from_tool_use_id
from gateway.providers.gigachat.state import hosted_run_state_id, unpack_state_and_call_ids

# The Gemini API writes an envelope in standard base64, and so with a slash.
ENVELOPE = re.compile(r"gw1_[\w-]{11,}={0,3}|gw1/[A-Za-z0-9+/]{11,}={0,3}", re.ASCII)

_TO_URL_SAFE = str.maketrans("+/", "-_", "=")
_TOOL_USE_ID = re.compile(r"toolu_gw[0-9a-f]{16}[\w-]+", re.ASCII)  # Random digits, and then another id in base64.
_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)


def expand_envelopes_as_text(text: str) -> str:
    """Writes out each envelope's content. Its own bytes may be random, or may depend on the version of zlib."""

    def opened(match: re.Match[str]) -> str:
        if (state := decode_state(match[0].translate(_TO_URL_SAFE))) == UNREADABLE_STATE:
            return match[0]
        content: object
        if packed := call_ids.unpack_call_id(f"call_{match[0]}"):
            thoughts = [(each.offset, each.text, _decompress_if_compressed(each.state[1])) for each in packed.thoughts]
            content = expand_envelopes_as_text(packed.id), packed.offset, thoughts
        elif signature := _gemini_signature(match[0]):
            parts = [(each.text, _decompress_if_compressed(each.payload)) for each in signature.thoughts]
            content = expand_envelopes_as_text(signature.call_id or ""), parts
        else:
            content = _gigachat_ids(state.payload) or _decompress_if_compressed(state.payload)
        return f"<state from {state.origin.hex()}: {content!r}>"

    return ENVELOPE.sub(opened, _TOOL_USE_ID.sub(lambda match: f"toolu_gw<{from_tool_use_id(match[0])}>", text))


def redact_envelopes(text: str, fill: Callable[[str], str], redact_json: Callable[[Any], Any]) -> str:
    """Each envelope keeps its origin and its kind, so the gateway treats it as it did the original."""

    def payload(content: bytes) -> bytes:
        if _gigachat_ids(content):
            return content
        try:
            return dump_json(redact_json(json.loads(_decompress_if_compressed(content))), separators=(",", ":"))
        except ValueError:
            return sha256(content).digest()

    def redacted(match: re.Match[str]) -> str:
        envelope = match[0].translate(_TO_URL_SAFE)
        if (state := decode_state(envelope)) == UNREADABLE_STATE:
            return match[0][:4] + sha256(envelope.encode()).hexdigest()[:20]
        if packed := call_ids.unpack_call_id(f"call_{envelope}"):
            thoughts = [
                replace(each, text=fill(each.text), state=(each.state[0], payload(each.state[1])))
                for each in packed.thoughts
            ]
            packed = replace(packed, id=ENVELOPE.sub(redacted, packed.id), thoughts=thoughts)
            return call_ids.pack_call_id(packed).removeprefix("call_")
        if signature := _gemini_signature(envelope):
            parts = [replace(each, text=fill(each.text), payload=payload(each.payload)) for each in signature.thoughts]
            return encode_signature(Signature(parts, signature.call_id and ENVELOPE.sub(redacted, signature.call_id)))
        summary = decode_summary_from_envelope(envelope)
        content = payload(state.payload) if summary is None else fill(summary).encode()
        return encode_state(ProviderState(state.origin, content))

    return ENVELOPE.sub(redacted, text)


def _gemini_signature(envelope: str) -> Signature | None:
    signature = decode_signature(envelope)
    is_foreign = signature is None or any(each.origin == UNREADABLE_STATE.origin for each in signature.thoughts)
    return None if is_foreign else signature


def _gigachat_ids(payload: bytes) -> list[str]:
    """GigaChat's state has only ids, and random padding."""
    ids = [each for each in (*unpack_state_and_call_ids(payload), hosted_run_state_id(payload)) if each]
    return ids if all(map(_ID.fullmatch, ids)) else []


def _decompress_if_compressed(payload: bytes) -> bytes:
    return compression.decompress(payload) or payload
