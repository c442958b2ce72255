"""What Gemini sends. A count or an offset of zero is left out."""

from typing import Any

from msgspec import Raw, Struct


class _Shape(Struct, rename="camel", omit_defaults=True):
    pass


class FunctionCall(_Shape):
    name: str = ""
    args: Raw = Raw(b"{}")
    id: str | None = None


class Code(_Shape):
    code: str
    language: str | None = None
    id: str | None = None


class CodeResult(_Shape):
    outcome: str
    output: str | None = None
    id: str | None = None


class ToolCall(_Shape):
    id: str | None = None
    tool_type: str | None = None
    args: dict[str, Any] | None = None


class ToolResponse(_Shape):
    id: str | None = None
    tool_type: str | None = None
    response: dict[str, Any] | None = None


class StepPart(_Shape):
    """A part that a hosted tool wrote."""

    executable_code: Code | None = None
    code_execution_result: CodeResult | None = None
    tool_call: ToolCall | None = None
    tool_response: ToolResponse | None = None
    thought_signature: str | None = None


class Blob(_Shape):
    mime_type: str
    data: str


class Part(StepPart):
    text: str | None = None
    thought: bool | None = None
    function_call: FunctionCall | None = None
    inline_data: Blob | None = None


class Content(_Shape):
    parts: list[Part] | None = None


class WebChunk(_Shape):
    uri: str = ""
    title: str = ""


class Source(_Shape):
    web: WebChunk | None = None


class Segment(_Shape):
    start_index: int = 0
    end_index: int = 0
    text: str = ""


class GroundingSupport(_Shape):
    segment: Segment | None = None
    grounding_chunk_indices: list[int] = []


class Grounding(_Shape):
    grounding_chunks: list[Source] = []
    grounding_supports: list[GroundingSupport] = []
    web_search_queries: list[str] = []


class Retrieval(_Shape):
    retrieved_url: str = ""
    url_retrieval_status: str = ""


class Retrievals(_Shape):
    url_metadata: list[Retrieval] = []


class Candidate(_Shape):
    content: Content | None = None
    finish_reason: str | None = None
    continuation_token: str | None = None
    grounding_metadata: Grounding | None = None
    url_context_metadata: Retrievals | None = None


class RawUsage(_Shape):
    prompt_token_count: int | None = None
    tool_use_prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0


class Feedback(_Shape):
    block_reason: str | None = None


class Error(_Shape):
    code: int = 200


class Chunk(_Shape):
    candidates: list[Candidate] | None = None
    usage_metadata: RawUsage | None = None
    prompt_feedback: Feedback | None = None
    error: Error | None = None


class Listed(_Shape):
    name: str
    supported_generation_methods: list[str] = []


class ModelList(_Shape):
    models: list[Listed] = []


class TokenCount(_Shape):
    total_tokens: int


class Vector(_Shape):
    values: list[float]


class Vectors(_Shape):
    embeddings: list[Vector]
    usage_metadata: RawUsage | None = None
