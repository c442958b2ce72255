"""Gemini's response types. Gemini omits a count or an offset that is zero."""

from typing import Any

from msgspec import Raw, Struct

from gateway.providers.token_counts import NULL, Count, TokenCounts


class _CamelCaseStruct(Struct, rename="camel", omit_defaults=True):
    pass


class FunctionCall(_CamelCaseStruct):
    name: str = ""
    args: Raw = Raw(b"{}")
    id: str | None = None


class Code(_CamelCaseStruct):
    code: str
    language: str | None = None
    id: str | None = None


class CodeResult(_CamelCaseStruct):
    outcome: str
    output: str | None = None
    id: str | None = None


class ToolCall(_CamelCaseStruct):
    id: str | None = None
    tool_type: str | None = None
    args: dict[str, Any] | None = None
    tool_name: str | None = None


class ToolResponse(_CamelCaseStruct):
    id: str | None = None
    tool_type: str | None = None
    response: dict[str, Any] | None = None


class HostedToolPart(_CamelCaseStruct):
    """A part with a hosted tool's call or result."""

    executable_code: Code | None = None
    code_execution_result: CodeResult | None = None
    tool_call: ToolCall | None = None
    tool_response: ToolResponse | None = None
    thought_signature: str | None = None


class Blob(_CamelCaseStruct):
    mime_type: str
    data: str


class Part(HostedToolPart):
    text: str | None = None
    thought: bool | None = None
    function_call: FunctionCall | None = None
    inline_data: Blob | None = None


class Content(_CamelCaseStruct):
    parts: list[Part] | None = None


class WebChunk(_CamelCaseStruct):
    uri: str = ""
    title: str = ""


class Source(_CamelCaseStruct):
    web: WebChunk | None = None


class Segment(_CamelCaseStruct):
    start_index: int = 0
    end_index: int = 0
    text: str = ""


class GroundingSupport(_CamelCaseStruct):
    segment: Segment | None = None
    grounding_chunk_indices: list[int] = []


class Grounding(_CamelCaseStruct):
    grounding_chunks: list[Source] = []
    grounding_supports: list[GroundingSupport] = []
    web_search_queries: list[str] = []


class Retrieval(_CamelCaseStruct):
    retrieved_url: str = ""
    url_retrieval_status: str = ""


class Retrievals(_CamelCaseStruct):
    url_metadata: list[Retrieval] = []


class Candidate(_CamelCaseStruct):
    content: Content | None = None
    finish_reason: str | None = None
    continuation_token: str | None = None
    grounding_metadata: Grounding | None = None
    url_context_metadata: Retrievals | None = None


class RawUsage(TokenCounts, rename="camel"):
    summed_fields = (
        "prompt_token_count",
        "tool_use_prompt_token_count",
        "candidates_token_count",
        "thoughts_token_count",
    )

    prompt_token_count: Count | None = None
    tool_use_prompt_token_count: Count | None = None
    cached_content_token_count: Count | None = 0
    candidates_token_count: Count | None = None
    thoughts_token_count: Count | None = None


class Feedback(_CamelCaseStruct):
    block_reason: str | None = None


class Chunk(_CamelCaseStruct):
    candidates: list[Candidate] | None = None
    usage_metadata: Raw = NULL
    prompt_feedback: Feedback | None = None
    error: Any = None


class ListedModel(_CamelCaseStruct):
    name: str
    supported_generation_methods: list[str] = []
    input_token_limit: int | None = None
    output_token_limit: int | None = None


class ListedModels(_CamelCaseStruct):
    models: list[ListedModel] = []


class TokenCount(_CamelCaseStruct):
    total_tokens: int


class Vector(_CamelCaseStruct):
    values: list[float]


class Vectors(_CamelCaseStruct):
    embeddings: list[Vector]
    usage_metadata: RawUsage | None = None
