"""The request bodies of the Gemini API. A key may be in camel case or in snake case, and an enum in any case."""

from typing import Annotated, Any

from msgspec import Meta, field

from gateway.protocols.field_limits import DeclaredName, Stops
from gateway.protocols.strict import StrictStruct

Data = dict[str, Any]  # Free-form, or a field that is refused whatever it holds.
Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]


class Wire(StrictStruct, kw_only=True, rename="camel"):
    pass


class Blob(Wire, kw_only=True):
    data: str
    mime_type: str = ""
    display_name: str | None = None


class FileData(Wire, kw_only=True):
    file_uri: Name
    mime_type: str = ""
    display_name: str | None = None


class MediaPart(Wire, kw_only=True):
    inline_data: Blob | None = None
    file_data: FileData | None = None
    media_resolution: Data | None = None
    video_metadata: Data | None = None


class FunctionCall(Wire, kw_only=True):
    name: Name
    id: str | None = None
    args: Data | None = None


class FunctionResponse(Wire, kw_only=True):
    name: str | None = None
    id: str | None = None
    response: Any = None
    parts: list[MediaPart] | None = None


class Part(MediaPart, kw_only=True):
    text: str | None = None
    thought: bool = False
    thought_signature: str | None = None
    function_call: FunctionCall | None = None
    function_response: FunctionResponse | None = None
    executable_code: Data | None = None
    code_execution_result: Data | None = None
    tool_call: Data | None = None
    tool_response: Data | None = None
    part_metadata: Data | None = None


class Content(Wire, kw_only=True):
    role: str | None = None
    parts: list[Part] | Part = field(default_factory=list)


class FunctionDeclaration(Wire, kw_only=True):
    name: DeclaredName
    description: str = ""
    parameters: Data | None = None
    parameters_json_schema: Data | None = None
    response: Data | None = None
    response_json_schema: Any = None


class GoogleSearch(Wire, kw_only=True):
    exclude_domains: list[str] | None = None
    time_range_filter: Data | None = None
    blocking_confidence: str | None = None
    search_types: Data | None = None


class Tool(Wire, kw_only=True):
    function_declarations: list[FunctionDeclaration] | FunctionDeclaration = field(default_factory=list)
    google_search: GoogleSearch | None = None
    google_search_retrieval: Data | None = None
    url_context: Data | None = None
    code_execution: Data | None = None
    mcp_servers: Any = None


class FunctionCallingConfig(Wire, kw_only=True):
    mode: str = "AUTO"
    allowed_function_names: list[Name] | None = None


class ToolConfig(Wire, kw_only=True):
    function_calling_config: FunctionCallingConfig | None = None
    include_server_side_tool_invocations: bool = False  # Hosted tools and functions may always be combined.


class ThinkingConfig(Wire, kw_only=True):
    include_thoughts: bool = False
    thinking_budget: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    thinking_level: str | None = None


class ImageConfig(Wire, kw_only=True):
    aspect_ratio: str | None = None
    image_size: str | None = None


class GenerationConfig(Wire, kw_only=True):
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: Annotated[float, Meta(ge=0, lt=2**31, multiple_of=1)] | None = None  # The Python SDK sends `40.0`.
    max_output_tokens: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    stop_sequences: Stops | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    candidate_count: Count | None = None
    response_mime_type: str | None = None
    response_schema: Data | None = None
    response_json_schema: Data | None = None
    response_format: Any = None
    response_modalities: list[str] | None = None
    response_logprobs: bool = False
    logprobs: Count | None = None
    thinking_config: ThinkingConfig | None = None
    image_config: ImageConfig | None = None
    speech_config: Data | None = None
    media_resolution: str | None = None


class SafetySetting(Wire, kw_only=True):
    category: str | None = None
    threshold: str = ""
    method: str | None = None


class Request(Wire, kw_only=True):
    contents: list[Content] | Content
    model: str | None = None  # The path chooses the model.
    system_instruction: Content | str | None = None
    tools: list[Tool] | Tool = field(default_factory=list)
    tool_config: ToolConfig | None = None
    generation_config: GenerationConfig | None = None
    safety_settings: list[SafetySetting] | SafetySetting = field(default_factory=list)
    cached_content: str | None = None
    continuation_token: str | None = None
    service_tier: str | None = None
    labels: Data | None = None


class CountRequest(Wire, kw_only=True):
    model: str | None = None
    contents: list[Content] | Content | None = None
    generate_content_request: Request | None = None


class EmbedConfig(Wire, kw_only=True):
    task_type: str | None = None
    title: str | None = None
    output_dimensionality: Annotated[int, Meta(ge=1, le=2**20)] | None = None


class EmbedRequest(EmbedConfig, kw_only=True):
    content: Content
    model: str | None = None
    embed_content_config: EmbedConfig | None = None


class BatchEmbedRequest(Wire, kw_only=True):
    requests: list[EmbedRequest]
    model: str | None = None
