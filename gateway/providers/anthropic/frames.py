"""Anthropic's response types. They are permissive, so that unknown block and event types are skipped."""

from typing import Any

from msgspec import Raw, Struct

from gateway.providers.token_counts import NULL, Count, TokenCounts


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


class Container(Struct):
    """The sandbox of the code execution tool."""

    id: str
    expires_at: str | None = None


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
    container: Container | None = None


class OutputDetails(Struct):
    thinking_tokens: Count | None = None


class RawUsage(TokenCounts):
    summed_fields = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")

    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens: Count | None = None
    output_tokens_details: OutputDetails | None = None


class Message(Struct):
    content: list[Block] | None = None
    stop_reason: str | None = None
    stop_sequence: str | None = None
    container: Container | None = None
    usage: Raw = NULL
    error: Any = None


class Event(Struct):
    type: str = ""
    index: int = 0
    delta: RawDelta | None = None
    content_block: Block | None = None
    message: Message | None = None
    usage: Raw = NULL
    error: Any = None


class SearchResult(Struct):
    url: str | None = None


class HostedToolResult(Struct):
    """The result of a hosted tool. A successful web search returns a list of `SearchResult` instead."""

    type: str = ""
    url: str | None = None
    stdout: str | None = None
    stderr: str | None = None
