"""What Anthropic sends. One loose shape serves each place, so that a type we do not know passes unread."""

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
    """The `delta` of a block or of the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    citation: dict[str, Any] | None = None
    stop_reason: str | None = None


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


class Page(Struct):
    url: str | None = None


class HostedToolResult(Struct):
    """Of a hosted step other than a search that worked, which gives a list of pages."""

    type: str = ""
    url: str | None = None
    stdout: str | None = None
    stderr: str | None = None
