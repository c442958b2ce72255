"""GigaChat's frames. A plain reply has the same shape. Fields that we do not know are skipped."""

from typing import Annotated

from msgspec import Meta, Raw, Struct

Count = Annotated[int, Meta(ge=0, le=2**53)]


class FunctionCall(Struct):
    name: str
    arguments: Raw = Raw(b"{}")
    id: str | None = None


class V1Message(Struct):
    role: str | None = None
    name: str | None = None
    content: str | None = None
    reasoning_content: str | None = None
    function_call: FunctionCall | None = None
    functions_state_id: str | None = None


class V1Choice(Struct):
    delta: V1Message | None = None
    message: V1Message | None = None
    finish_reason: str | None = None


class V1Usage(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    precached_prompt_tokens: Count | None = None


class V1Frame(Struct):
    choices: list[V1Choice] | None = None
    usage: V1Usage | None = None
    status: int | None = None  # Only an error has it.


class Execution(Struct):
    name: str = ""
    status: str | None = None


class Source(Struct):
    url: str = ""
    title: str | None = None


class InlineData(Struct):
    sources: dict[str, Source] | None = None


class File(Struct):
    id: str
    mime: str | None = None
    target: str | None = None


class V2Part(Struct):
    tool_execution: Execution | None = None
    inline_data: InlineData | None = None
    files: list[File] | None = None
    text: str | None = None
    function_call: FunctionCall | None = None


class V2Message(Struct):
    role: str | None = None
    content: list[V2Part] | None = None
    # All three spellings have been seen.
    tool_state_id: str | None = None
    tools_state_id: str | None = None
    functions_state_id: str | None = None


class V2InputDetails(Struct):
    cached_tokens: Count | None = None


class V2Usage(Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_tokens_details: V2InputDetails | None = None


class V2Frame(Struct):
    messages: list[V2Message] | None = None
    finish_reason: str | None = None
    usage: V2Usage | None = None
    status: int | None = None  # Only an error has it.


class TokenCount(Struct):
    tokens: Count
