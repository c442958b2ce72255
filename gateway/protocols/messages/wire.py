"""The body of a Messages request, as typed structs."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from gateway.protocols.field_limits import DeclaredName, Stops
from gateway.protocols.strict import StrictStruct

Positive = Annotated[int, Meta(ge=1)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Name = Annotated[str, Meta(min_length=1)]


class Typed(StrictStruct, tag_field="type"):
    """The base of the objects that have a `type`."""


class Block(Typed, kw_only=True):
    cache_control: Any = None


class TextBlock(Block, tag="text"):
    text: str
    citations: Any = None
    parsed_output: Any = None  # The SDK's `parse` adds it to a reply, which is then sent back.


class Base64Source(Typed, tag="base64"):
    media_type: Annotated[str, Meta(pattern=r"\A[\w.+-]{1,100}/[\w.+-]{1,150}\Z")]
    data: str


class UrlSource(Typed, tag="url"):
    url: str


class FileSource(Typed, tag="file"):
    file_id: Name


class TextSource(Typed, tag="text"):
    data: str
    media_type: str | None = None


class ImageBlock(Block, tag="image"):
    source: Base64Source | UrlSource | FileSource


class ContentSource(Typed, tag="content"):
    content: str | list[TextBlock | ImageBlock]


class CitationSettings(StrictStruct):
    enabled: bool | None = None


class DocumentBlock(Block, tag="document"):
    source: Base64Source | UrlSource | FileSource | TextSource | ContentSource
    title: str | None = None
    context: str | None = None
    citations: CitationSettings | None = None


class SearchResultBlock(Block, tag="search_result"):
    source: str
    title: str
    content: list[TextBlock]
    citations: CitationSettings | None = None


class ToolReference(Block, tag="tool_reference"):
    tool_name: str


Content = TextBlock | ImageBlock | DocumentBlock | SearchResultBlock


class ToolResultBlock(Block, tag="tool_result"):
    tool_use_id: str
    content: str | list[Content | ToolReference] | None = None
    is_error: bool | None = None
    status: Literal["completed", "failed"] | None = None
    toolset_name: str | None = None


class ThinkingBlock(Block, tag="thinking"):
    thinking: str
    signature: str | None = None


class RedactedThinkingBlock(Block, tag="redacted_thinking"):
    data: str


class ToolUseBlock(Block, tag="tool_use"):
    id: str
    name: str
    input: Any = None
    caller: Any = None
    toolset_name: str | None = None


class ServerToolUseBlock(ToolUseBlock, tag="server_tool_use"):
    """A call of a hosted tool. Its result is a later block of the same message."""


class ServerToolResult(Block):
    tool_use_id: str
    content: Any = None
    caller: Any = None


class WebSearchResult(ServerToolResult, tag="web_search_tool_result"): ...


class WebFetchResult(ServerToolResult, tag="web_fetch_tool_result"): ...


class CodeResult(ServerToolResult, tag="code_execution_tool_result"): ...


class BashResult(ServerToolResult, tag="bash_code_execution_tool_result"): ...


class EditorResult(ServerToolResult, tag="text_editor_code_execution_tool_result"): ...


class ToolSearchResult(ServerToolResult, tag="tool_search_tool_result"): ...


AssistantBlock = (
    TextBlock
    | ThinkingBlock
    | RedactedThinkingBlock
    | ToolUseBlock
    | ServerToolUseBlock
    | WebSearchResult
    | WebFetchResult
    | CodeResult
    | BashResult
    | EditorResult
    | ToolSearchResult
)


class UserLocation(Typed, tag="approximate"):
    city: str | None = None
    region: str | None = None
    country: str | None = None
    timezone: str | None = None


class Tool(StrictStruct):
    """One struct for every kind of tool: the `type` of a hosted tool contains a date, and a function has no `type`."""

    type: str | None = None
    name: DeclaredName | None = None
    cache_control: Any = None
    defer_loading: bool | None = None
    strict: bool | None = None
    allowed_callers: list[str] | None = None
    # For a function.
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    input_examples: list[Any] | None = None
    eager_input_streaming: bool | None = None
    # For web search.
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None
    max_uses: Positive | None = None
    user_location: UserLocation | None = None


class NamedTool(Typed, tag="tool_reference"):
    name: str


class InlineTool(Typed, tag="tool_definition"):
    definition: Tool


class ToolAddition(Block, tag="tool_addition"):
    tool: NamedTool | InlineTool


class ToolRemoval(Block, tag="tool_removal"):
    tool: NamedTool


class JsonSchemaFormat(Typed, tag="json_schema"):
    schema: dict[str, Any]


class OutputConfig(StrictStruct):
    effort: str | None = None
    format: JsonSchemaFormat | None = None


class UserMessage(StrictStruct, tag_field="role", tag="user"):
    content: str | list[Content | ToolResultBlock]


class AssistantMessage(StrictStruct, tag_field="role", tag="assistant"):
    content: str | list[AssistantBlock]


class SystemMessage(StrictStruct, tag_field="role", tag="system"):
    content: str | list[TextBlock | ToolAddition | ToolRemoval] = ""
    output_config: OutputConfig | None = None
    clear_at: Literal["next_user_message", "never"] | None = None


Message = UserMessage | AssistantMessage | SystemMessage


class ToolChoice(StrictStruct):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class Thinking(StrictStruct):
    type: Literal["enabled", "adaptive", "disabled", "between_tools"]
    budget_tokens: Positive | None = None
    display: str | None = None


class Metadata(StrictStruct):
    user_id: str | None = None


class ContextManagement(StrictStruct):
    edits: list[dict[str, Any]] | None = None


class Request(StrictStruct, kw_only=True):
    """The body of `/messages`, and of `/messages/count_tokens`, which needs no `max_tokens`."""

    messages: Annotated[list[Message], Meta(min_length=1)]
    model: str | None = None
    max_tokens: Positive | None = None
    stream: bool | None = None
    system: str | list[TextBlock] | None = None
    tools: list[Tool] | None = None
    tool_choice: ToolChoice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    output_format: JsonSchemaFormat | None = None  # The earlier name of `output_config.format`.
    stop_sequences: Stops | None = None
    temperature: Probability | None = None
    top_p: Probability | None = None
    top_k: Annotated[int, Meta(ge=0)] | None = None
    metadata: Metadata | None = None
    service_tier: Literal["auto", "standard_only"] | None = None
    context_management: ContextManagement | None = None
    speed: str | None = None
    inference_geo: str | None = None
    # No route supports the fields below. `decode.py` says what happens to each.
    cache_control: Any = None
    diagnostics: Any = None
    safeguards: Any = None
    mcp_servers: Any = None
    container: Any = None
    thread: Any = None
    compaction: Any = None
    billing_policy: Any = None
