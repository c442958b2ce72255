"""Responses events and items. Each is decoded only after its type is known, because OpenAI keeps adding types."""

import msgspec
from msgspec import Raw, Struct

from gateway.providers.openai_common.reader import InputDetails, OutputDetails, UrlCitation
from gateway.providers.openai_responses.state import Action
from gateway.providers.token_counts import NULL, Count, TokenCounts


class TypeField(Struct):
    type: str = ""


class DeltaEvent(TypeField):
    delta: str | None = None
    output_index: int | None = None
    item_id: str | None = None
    summary_index: int = 0


class ItemEvent(Struct):
    item: Raw
    output_index: int | None = None


class Part(Struct):
    text: str | None = None
    refusal: str | None = None
    annotations: list[UrlCitation] | None = None


class Item(Struct):
    id: str | None = None
    status: str | None = None


class Message(Item):
    phase: str | None = None
    content: list[Part] | None = None


class Reasoning(Item):
    summary: list[Part] | None = None
    content: list[Part] | None = None
    encrypted_content: str | None = None


class Call(Item):
    call_id: str | None = None
    name: str = ""
    arguments: str | None = None
    input: str | None = None


class Source(Struct):
    url: str | None = None


class SearchAction(Action):
    sources: list[Source] | None = None


class Search(Item):
    action: SearchAction | None = None


class CodeOutput(Struct):
    logs: str | None = None
    url: str | None = None


class Code(Item):
    code: str | None = None
    outputs: list[CodeOutput] | None = None


class Image(Item):
    result: str | None = None
    output_format: str | None = None


class RawUsage(TokenCounts):
    summed_fields = ("input_tokens", "output_tokens")

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    total_tokens: Count | None = None
    input_tokens_details: InputDetails | None = None
    output_tokens_details: OutputDetails | None = None


class Incomplete(Struct):
    reason: str | None = None


class Response(Struct):
    status: str | None = None
    output: list[Raw] | None = None
    usage: Raw = NULL
    error: dict[str, Raw] | str | None = None
    incomplete_details: Incomplete | None = None


class TerminalEvent(Struct):
    response: Response


_ITEMS: dict[str, type[Item]] = {
    "message": Message,
    "reasoning": Reasoning,
    "function_call": Call,
    "custom_tool_call": Call,
    "web_search_call": Search,
    "code_interpreter_call": Code,
    "image_generation_call": Image,
}

decode_type = msgspec.json.Decoder(TypeField).decode


def decode_item(raw: Raw) -> tuple[str, Item]:
    kind = decode_type(raw).type
    return kind, msgspec.json.decode(raw, type=_ITEMS.get(kind, Item))
