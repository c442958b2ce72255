"""Anthropic's response types. They are permissive, so that unknown block and event types are skipped."""

from typing import Any

from msgspec import Struct


class Block(Struct, omit_defaults=True):
    type: str
    text: str | None = None
    citations: list[dict[str, Any]] | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: dict[str, Any] | None = None
    tool_use_id: str | None = None
    content: dict[str, Any] | list[dict[str, Any]] | None = None


class RawDelta(Struct):
    """The `delta` field of a `content_block_delta` or `message_delta` event."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    citation: dict[str, Any] | None = None
    stop_reason: str | None = None
    stop_sequence: str | None = None


class OutputDetails(Struct):
    thinking_tokens: int | None = None


class RawUsage(Struct):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None
    output_tokens_details: OutputDetails | None = None


class Error(Struct):
    type: str = ""


class Message(Struct):
    content: list[Block] = []
    stop_reason: str | None = None
    stop_sequence: str | None = None
    usage: RawUsage | None = None
    error: Error | None = None


class Event(Struct):
    type: str
    index: int = 0
    delta: RawDelta | None = None
    content_block: Block | None = None
    message: Message | None = None
    usage: RawUsage | None = None
    error: Error | None = None


class SearchResult(Struct):
    url: str | None = None


class HostedToolResult(Struct):
    """The result of a hosted tool. A successful web search returns a list of `SearchResult` instead."""

    type: str = ""
    url: str | None = None
    stdout: str | None = None
    stderr: str | None = None
