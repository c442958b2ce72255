"""The bodies of `POST /responses` and of the related endpoints."""

from typing import Annotated, Literal

from msgspec import Meta

from gateway.protocols.responses.wire.content import ReasoningOptions, TextOptions
from gateway.protocols.responses.wire.items import Item
from gateway.protocols.responses.wire.tools import AnyTool, ChoiceObject, Data
from gateway.protocols.strict import StrictStruct
from gateway.protocols.vendor_fields import VendorOptions

Positive = Annotated[int, Meta(ge=1, le=2**31)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]


class StreamOptions(StrictStruct, kw_only=True):
    include_obfuscation: bool | None = None
    reasoning_summary_delivery: str | None = None


class CacheOptions(StrictStruct, kw_only=True):
    ttl: str | None = None
    mode: str | None = None
    prewarm: bool | None = None
    comparison_response_id: str | None = None


class AccessPrograms(StrictStruct, kw_only=True):
    cyber: str | None = None


class StorageRouting(StrictStruct, kw_only=True):
    routing_key: str | None = None


class ImageOptions(StrictStruct, kw_only=True):
    context_compression: str | None = None


class BackgroundOptions(StrictStruct, kw_only=True):
    completion_window: str | None = None
    continuation_id: str | None = None


class ContextManagement(StrictStruct, kw_only=True):
    type: Literal["compaction"]
    compact_threshold: Positive | None = None


class ConversationId(StrictStruct, kw_only=True):
    id: str


class Request(VendorOptions, kw_only=True):
    model: str | None = None
    instructions: str | None = None
    input: str | list[Item] | None = None
    stream: bool | None = None

    tools: list[AnyTool] | None = None
    tool_choice: Literal["auto", "none", "required"] | ChoiceObject | None = None
    parallel_tool_calls: bool | None = None
    max_tool_calls: Positive | None = None

    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    max_output_tokens: Positive | None = None
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] | None = None
    reasoning: ReasoningOptions | None = None
    text: TextOptions | None = None
    include: list[str] | None = None
    image: ImageOptions | None = None

    store: bool | None = None
    previous_response_id: str | None = None
    conversation: str | ConversationId | None = None
    background: bool | None = None
    background_options: BackgroundOptions | None = None
    context_management: list[ContextManagement] | None = None
    truncation: Literal["auto", "disabled"] | None = None
    prompt: Data | None = None
    moderation: Data | None = None

    metadata: dict[str, str] | None = None
    client_metadata: Data | None = None
    user: str | None = None
    safety_identifier: str | None = None
    service_tier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    prompt_cache_options: CacheOptions | None = None
    stream_options: StreamOptions | None = None
    access_programs: AccessPrograms | None = None
    storage_routing: StorageRouting | None = None
    request_country: str | None = None

    @property
    def conversation_id(self) -> str | None:
        return self.conversation.id if isinstance(self.conversation, ConversationId) else self.conversation


class SocketRequest(Request, kw_only=True):
    """A client's frame on a WebSocket."""

    type: Literal["response.create"]
    generate: bool | None = None
    stream_id: Annotated[str, Meta(max_length=256)] | None = None


class SteerRequest(StrictStruct, kw_only=True):
    """A frame with more user input for the running response."""

    type: Literal["response.steer"]
    previous_response_id: str
    input: str | list[Item]


class NewItems(StrictStruct, kw_only=True):
    items: list[Item]


class ConversationUpdate(StrictStruct, kw_only=True):
    metadata: dict[str, str] | None = None


class NewConversation(ConversationUpdate, kw_only=True):
    items: list[Item] | None = None
    safety_identifier: str | None = None
