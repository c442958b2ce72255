"""GigaChat's frames. A plain reply has the same shape. Fields that we do not know are skipped."""

from typing import Any

from msgspec import Raw, Struct

from gateway.providers.token_counts import Count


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
    # Sber's SDK allows these on the message as well as on a part or the frame.
    tool_execution: Execution | None = None
    inline_data: InlineData | None = None
    function_call: FunctionCall | None = None
    finish_reason: str | None = None

    def parts(self) -> list[V2Part]:
        """The content, with the message's own fields as parts. A value that is in both places counts once."""
        parts = self.content or []
        if self.inline_data and all(part.inline_data != self.inline_data for part in parts):
            parts = [V2Part(inline_data=self.inline_data), *parts]
        if self.tool_execution and all(part.tool_execution != self.tool_execution for part in parts):
            parts = [V2Part(tool_execution=self.tool_execution), *parts]
        if self.function_call and not any(part.function_call for part in parts):
            parts = [*parts, V2Part(function_call=self.function_call)]
        return parts


class V2InputDetails(Struct):
    cached_tokens: Count | None = None


class V2Usage(Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_tokens_details: V2InputDetails | None = None


class V2Frame(Struct):
    messages: list[V2Message] | None = None
    finish_reason: str | None = None
    tools_state_id: str | None = None
    tool_execution: Execution | None = None
    error_details: Any = None
    usage: V2Usage | None = None
    status: int | None = None  # Only an error has it.


class TokenCount(Struct):
    tokens: Count
