"""The blocks that Anthropic wants back, packed for the client to keep. A payload is a JSON object:

    {"thought": a thinking or redacted_thinking block}  or  {"steps": [hosted calls, then their results]}

with `"opens": true` if no text came before it in its reply, and `"asked": text` if it followed an `InjectedMessage`.
Clients save these, so the form must stay readable.
"""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from gateway.providers.state_payload import parse_payload

Filled = Annotated[str, Meta(min_length=1)]
StepId = Annotated[str, Meta(pattern=r"\Asrvtoolu_[a-zA-Z0-9_]+\Z")]


class Thinking(Struct, tag_field="type", tag="thinking"):
    thinking: str
    signature: Filled


class Redacted(Struct, tag_field="type", tag="redacted_thinking"):
    data: Filled


class Step(Struct, omit_defaults=True):
    """A hosted call, or its result."""

    type: Annotated[str, Meta(pattern=r"\A(server_tool_use|[a-z_]{1,60}_tool_result)\Z")]
    id: StepId | None = None
    name: str | None = None
    input: dict[str, Any] | None = None
    tool_use_id: StepId | None = None
    content: dict[str, Any] | list[dict[str, Any]] | None = None


class StatePayload(Struct, omit_defaults=True):
    thought: Thinking | Redacted | None = None
    steps: list[Step] = []
    opens: bool = False
    asked: Annotated[str, Meta(pattern=r"\S")] | None = None


class InjectedMessage(Struct):
    """A message of the gateway's own. Thinking is bound to all that came before it, so it must be sent again."""

    content: str
    role: str = "user"


class ReplayBlocks(Struct):
    blocks: list[Raw]
    step_ids: set[str]
    opens: bool
    asked: str | None


_decode = msgspec.json.Decoder(StatePayload).decode


def unpack(payload: bytes) -> ReplayBlocks | None:
    """None, unless it is what we pack. A client can seal anything, so only the fields above reach the provider."""
    return parse_payload(payload, _parse)


def _parse(payload: bytes) -> ReplayBlocks | None:
    kept = _decode(payload)
    blocks = [Raw(msgspec.json.encode(block)) for block in (kept.thought, *kept.steps) if block]
    calls = {step.id for step in kept.steps if step.id and step.name and step.input is not None}
    results = {step.tool_use_id for step in kept.steps if step.content is not None}
    paired = calls == results and len(kept.steps) == 2 * len(calls) and not (calls and kept.thought)
    return ReplayBlocks(blocks, calls, kept.opens, kept.asked) if blocks and paired else None


def holds_steps(state: bytes) -> bool:
    return state.startswith(b'{"steps"') and unpack(state) is not None
