"""Chat Completions stream chunks. A non-streaming reply has the same shape. Any field may be missing or null."""

from typing import Any

from msgspec import Raw, Struct

from gateway.providers.openai_chat.state import Detail
from gateway.providers.openai_common.reader import Count, InputDetails, OutputDetails, UrlCitation


class Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Raw] | None = None


class CallFragment(Struct):
    index: int | None = None
    id: str | None = None
    function: Function | None = None


class Part(Struct):
    text: str | None = None
    thinking: "list[Part] | str | None" = None


class Annotation(Struct):
    url_citation: UrlCitation | None = None


class Message(Struct):
    content: str | list[Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Detail] | None = None
    tool_calls: list[CallFragment] | None = None
    annotations: list[Annotation] | None = None


class Choice(Struct):
    delta: Message | None = None
    message: Message | None = None
    finish_reason: str | None = None


class RawUsage(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_cache_hit_tokens: Count | None = None
    prompt_tokens_details: InputDetails | None = None
    completion_tokens_details: OutputDetails | None = None


class Groq(Struct):
    usage: RawUsage | None = None


class Chunk(Struct):
    choices: list[Choice] | None = None
    usage: RawUsage | None = None
    x_groq: Groq | None = None
    # Servers report an error in one of these three fields.
    error: Any = None
    detail: Any = None
    object: str | None = None
