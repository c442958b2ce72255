"""Content blocks that must be sent back to Anthropic on later turns. The client stores them as provider state.

A payload is one of these JSON objects:

    {"thought": a thinking or redacted_thinking block}
    {"steps": [hosted tool calls, then their results]}
    {"container": the sandbox in which the reply ran code}

It also has `"opens": true` if no text came before it in its reply, and `"asked": text` if the reply followed an
`InjectedMessage`. Clients save payloads, so this format must stay readable.
"""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from gateway.providers.anthropic.frames import Container
from gateway.providers.state_payload import parse_payload

NonEmptyString = Annotated[str, Meta(min_length=1)]
HostedCallId = Annotated[str, Meta(pattern=r"\Asrvtoolu_[a-zA-Z0-9_]+\Z")]


class Thinking(Struct, tag_field="type", tag="thinking"):
    thinking: str
    signature: NonEmptyString


class Redacted(Struct, tag_field="type", tag="redacted_thinking"):
    data: NonEmptyString


class HostedBlock(Struct, omit_defaults=True):
    """A hosted tool call or its result."""

    type: Annotated[str, Meta(pattern=r"\A(server_tool_use|[a-z_]{1,60}_tool_result)\Z")]
    id: HostedCallId | None = None
    name: str | None = None
    input: dict[str, Any] | None = None
    tool_use_id: HostedCallId | None = None
    content: dict[str, Any] | list[dict[str, Any]] | None = None


class StatePayload(Struct, omit_defaults=True):
    thought: Thinking | Redacted | None = None
    steps: list[HostedBlock] = []
    before_text: bool = msgspec.field(name="opens", default=False)
    injected_text: Annotated[str, Meta(pattern=r"\S")] | None = msgspec.field(name="asked", default=None)
    container: Container | None = None


class InjectedMessage(Struct):
    """A user message that the gateway adds.

    A thinking block's signature covers all earlier messages, so this message must be sent again on later turns.
    """

    content: str
    role: str = "user"


class ReplayBlocks(Struct):
    blocks: list[Raw]
    hosted_call_ids: set[str]
    before_text: bool
    injected_text: str | None
    container: Container | None = None


_decode = msgspec.json.Decoder(StatePayload).decode


def unpack_state(payload: bytes) -> ReplayBlocks | None:
    """Returns None for an invalid payload. A client can forge one, so only known fields reach the provider."""
    return parse_payload(payload, _parse_replay_blocks)


def _parse_replay_blocks(payload: bytes) -> ReplayBlocks | None:
    state = _decode(payload)
    if state.container:
        return ReplayBlocks([], set(), state.before_text, state.injected_text, state.container)
    blocks = [Raw(msgspec.json.encode(block)) for block in (state.thought, *state.steps) if block]
    calls = {step.id for step in state.steps if step.id and step.name and step.input is not None}
    results = {step.tool_use_id for step in state.steps if step.content is not None}
    is_paired = calls == results and len(state.steps) == 2 * len(calls) and not (calls and state.thought)
    return ReplayBlocks(blocks, calls, state.before_text, state.injected_text) if blocks and is_paired else None


def has_code_execution_tool(body: dict[str, Any]) -> bool:
    return any(tool.get("type", "").startswith("code_execution") for tool in body.get("tools", ()))


def is_container_unexpired(container: Container) -> bool:
    try:
        return datetime.fromisoformat(container.expires_at or "") > datetime.now(UTC)
    except (ValueError, TypeError):
        return False


def has_hosted_runs(state: bytes) -> bool:
    return state.startswith(b'{"steps"') and unpack_state(state) is not None
