"""Chat Completions stream chunks. A non-streaming reply has the same shape. Any field may be missing or null."""

from typing import Any

from msgspec import Raw, Struct

from gateway.providers.openai_chat.state import Detail
from gateway.providers.openai_common.reader import InputDetails, OutputDetails, UrlCitation
from gateway.providers.token_counts import NULL, Count, TokenCounts


class Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Raw] | None = None


class CallFragment(Struct):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    extra_content: Any = None  # Gemini's thought signature.


class ImageUrl(Struct):
    url: str | None = None


class Part(Struct):
    text: str | None = None
    thinking: "list[Part] | str | None" = None
    signature: str | None = None
    image_url: ImageUrl | str | None = None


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
    images: list[Part] | None = None

    def has_answer(self) -> bool:
        return bool(self.content or self.refusal or self.tool_calls or self.images)

    def has_content(self) -> bool:
        reasoning = self.reasoning_content or self.reasoning or self.reasoning_details
        return self.has_answer() or bool(reasoning or self.annotations)


class Choice(Struct):
    delta: Message | None = None
    message: Message | None = None
    finish_reason: str | None = None
    error: Any = None


class RawUsage(TokenCounts):
    summed_fields = ("prompt_tokens", "completion_tokens")

    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    total_tokens: Count | None = None
    prompt_cache_hit_tokens: Count | None = None
    prompt_tokens_details: InputDetails | None = None
    completion_tokens_details: OutputDetails | None = None


class Groq(Struct):
    usage: Raw = NULL
    error: Any = None


class MiniMaxStatus(Struct):
    status_code: int | None = None
    status_msg: str | None = None


class Chunk(Struct):
    choices: list[Choice] | None = None
    usage: Raw = NULL
    x_groq: Groq | None = None
    error: Any = None
    detail: Any = None
    object: str | None = None
    base_resp: MiniMaxStatus | None = None

    def nested_error(self) -> Any:
        """An error that a vendor reports in a field of its own, or in a choice."""
        if self.base_resp and self.base_resp.status_code:
            return self.base_resp
        for choice in self.choices or ():
            if choice.error:
                return choice.error
        return self.x_groq and self.x_groq.error
