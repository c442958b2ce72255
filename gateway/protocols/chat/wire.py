"""The body of `POST /chat/completions`."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from gateway.protocols.field_limits import Stop, Stops
from gateway.protocols.responses.wire.request import CacheOptions, Penalty, Positive
from gateway.protocols.responses.wire.tools import Data, Name, PlainText, Typed
from gateway.protocols.strict import StrictStruct
from gateway.protocols.vendor_fields import VendorOptions


class CacheControl(StrictStruct, kw_only=True):
    """A `cache_control`, or a `prompt_cache_breakpoint`."""

    type: str | None = None
    mode: str | None = None
    ttl: str | None = None


class Cacheable(Typed, kw_only=True):
    cache_control: CacheControl | None = None


# Content


class BasePart(Cacheable, kw_only=True):
    prompt_cache_breakpoint: CacheControl | None = None


class TextPart(BasePart, kw_only=True, tag="text"):
    text: str


class RefusalPart(BasePart, kw_only=True, tag="refusal"):
    refusal: str


class ImageUrl(StrictStruct, kw_only=True):
    url: Annotated[str, Meta(min_length=1)]
    detail: Literal["auto", "low", "high", "original"] | None = None


class ImagePart(BasePart, kw_only=True, tag="image_url"):
    image_url: ImageUrl


class File(StrictStruct, kw_only=True):
    file_data: str | None = None
    file_id: str | None = None
    filename: str | None = None


class FilePart(BasePart, kw_only=True, tag="file"):
    file: File


class Audio(StrictStruct, kw_only=True):
    data: str
    format: Literal["wav", "mp3"]


class AudioPart(BasePart, kw_only=True, tag="input_audio"):
    input_audio: Audio


Part = TextPart | RefusalPart | ImagePart | FilePart | AudioPart


# Earlier tool calls. The SDK's helpers add `index`, `parsed` and `parsed_arguments` to replies that clients resend.


class FunctionUse(StrictStruct, kw_only=True):
    name: str  # A model may invent a name of any length, and it must be accepted back.
    arguments: str | None = None
    parsed_arguments: Any = None


class CustomUse(StrictStruct, kw_only=True):
    name: str
    input: str | None = None


class BaseCall(Cacheable, kw_only=True):
    id: str
    index: int | None = None
    extra_content: Data | None = None  # Where Google's own endpoint keeps a signature.


class FunctionCall(BaseCall, kw_only=True, tag="function"):
    implied_by = "function"
    function: FunctionUse


class CustomCall(BaseCall, kw_only=True, tag="custom"):
    custom: CustomUse


# Messages


class BaseMessage(StrictStruct, kw_only=True, tag_field="role"):
    name: str | None = None
    cache_control: CacheControl | None = None


class SystemMessage(BaseMessage, kw_only=True, tag="system"):
    content: str | list[Part]


class DeveloperMessage(SystemMessage, tag="developer"):
    pass


class UserMessage(BaseMessage, kw_only=True, tag="user"):
    content: str | list[Part]


class AssistantMessage(BaseMessage, kw_only=True, tag="assistant"):
    content: str | list[TextPart | RefusalPart] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None  # Other servers' name for `reasoning_content`.
    tool_calls: list[FunctionCall | CustomCall] | None = None
    function_call: FunctionUse | None = None
    annotations: list[Data] | None = None
    audio: Data | None = None
    parsed: Any = None
    images: list[Data] | None = None  # Pictures that a model made, from OpenRouter or LiteLLM.
    prefix: bool | None = None  # DeepSeek and Mistral. Mistral's replies have `false`.


class ToolMessage(BaseMessage, kw_only=True, tag="tool"):
    tool_call_id: str
    content: str | list[Part] | None = None


class FunctionMessage(BaseMessage, kw_only=True, tag="function"):
    content: str | None = None


Message = SystemMessage | DeveloperMessage | UserMessage | AssistantMessage | ToolMessage | FunctionMessage


# Tools


class Named(StrictStruct, kw_only=True):
    name: Name


class Function(Named, kw_only=True):
    description: str | None = None
    parameters: Data | None = None
    strict: bool | None = None


class FunctionTool(Cacheable, kw_only=True, tag="function"):
    implied_by = "function"
    function: Function


class Grammar(StrictStruct, kw_only=True):
    syntax: Literal["lark", "regex"]
    definition: str


class GrammarFormat(Typed, kw_only=True, tag="grammar"):
    grammar: Grammar


class Custom(Named, kw_only=True):
    description: str | None = None
    format: PlainText | GrammarFormat | None = None


class CustomTool(Cacheable, kw_only=True, tag="custom"):
    custom: Custom


# `tool_choice` has the same shape as a tool's declaration, but only the name is used.
Tool = FunctionTool | CustomTool


class Allowed(StrictStruct, kw_only=True):
    mode: Literal["auto", "required"] | None = None
    tools: list[Tool]


class AllowedTools(Typed, kw_only=True, tag="allowed_tools"):
    allowed_tools: Allowed


class ApproximateLocation(StrictStruct, kw_only=True):
    city: str | None = None
    country: str | None = None
    region: str | None = None
    timezone: str | None = None


class UserLocation(Typed, kw_only=True, tag="approximate"):
    approximate: ApproximateLocation


class WebSearchOptions(StrictStruct, kw_only=True):
    search_context_size: Literal["low", "medium", "high"] | None = None
    user_location: UserLocation | None = None


# Options


class JsonSchema(StrictStruct, kw_only=True):
    name: str | None = None
    description: str | None = None
    schema: Data | None = None
    strict: bool | None = None


class JsonSchemaFormat(Typed, kw_only=True, tag="json_schema"):
    json_schema: JsonSchema


class JsonObjectFormat(Typed, tag="json_object"):
    pass


class Thinking(StrictStruct, kw_only=True):
    type: Literal["enabled", "adaptive", "disabled"]
    budget_tokens: Positive | None = None


class Reasoning(StrictStruct, kw_only=True):
    """OpenRouter's form of `reasoning_effort` and `thinking`."""

    effort: Annotated[str, Meta(max_length=32)] | None = None
    max_tokens: Positive | None = None
    enabled: bool | None = None
    exclude: bool | None = None
    summary: str | None = None


class UsageOptions(StrictStruct, kw_only=True):
    include: bool | None = None


class StreamOptions(StrictStruct, kw_only=True):
    include_usage: bool | None = None
    include_obfuscation: bool | None = None


class Prediction(Typed, kw_only=True, tag="content"):
    content: str | list[TextPart]


class Request(VendorOptions, kw_only=True):
    model: str | None = None
    messages: Annotated[list[Message], Meta(min_length=1)]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    usage: UsageOptions | None = None  # OpenRouter's form of `stream_options.include_usage`.

    tools: list[Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | Tool | AllowedTools | None = None
    parallel_tool_calls: bool | None = None
    functions: list[Function] | None = None
    function_call: Literal["auto", "none"] | Named | None = None
    web_search_options: WebSearchOptions | None = None

    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    logit_bias: dict[str, Annotated[float, Meta(ge=-100, le=100)]] | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    stop: Stop | Stops | None = None
    max_tokens: Positive | None = None
    max_completion_tokens: Positive | None = None
    n: Positive | None = None
    logprobs: bool | None = None
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] | None = None
    reasoning_effort: Annotated[str, Meta(max_length=32)] | None = None
    thinking: Thinking | None = None
    reasoning: Reasoning | None = None
    verbosity: Literal["low", "medium", "high"] | None = None
    response_format: PlainText | JsonSchemaFormat | JsonObjectFormat | None = None
    prediction: Prediction | None = None
    modalities: list[Literal["text", "audio"]] | None = None
    audio: Data | None = None
    moderation: Data | None = None

    store: bool | None = None
    metadata: dict[str, str] | None = None
    user: str | None = None
    safety_identifier: str | None = None
    service_tier: str | None = None
    cache_control: CacheControl | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    prompt_cache_options: CacheOptions | None = None
