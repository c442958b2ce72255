"""The items of `input`. They are less strict than the SDK's types, because clients omit fields when they resend."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from msgspec import field

from gateway.protocols.responses.wire.content import Part, ReasoningOptions, TextOptions
from gateway.protocols.responses.wire.tools import AnyTool, Data, Typed, tagged_union
from gateway.protocols.strict import StrictStruct


class BaseItem(Typed, kw_only=True):
    """These fields only describe an item. They do not affect the answer."""

    id: str | None = None
    status: str | None = None
    created_by: str | None = None
    internal_chat_message_metadata_passthrough: Data | None = None


class Message(BaseItem, kw_only=True, tag="message"):
    implied_by: ClassVar[str] = "role"

    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[Part]
    phase: Literal["commentary", "final_answer", "partial_answer"] | None = None


class AgentMessage(BaseItem, kw_only=True, tag="agent_message"):
    author: str
    recipient: str
    content: list[Part]


class SummaryText(Typed, kw_only=True, tag="summary_text"):
    text: str


class ReasoningText(StrictStruct, kw_only=True):
    type: Literal["reasoning_text", "text"] | None = None
    text: str


class Reasoning(BaseItem, kw_only=True, tag="reasoning"):
    summary: list[SummaryText] | None = None
    content: list[ReasoningText] | None = None
    encrypted_content: str | None = None


class Caller(StrictStruct, kw_only=True):
    type: Literal["direct", "program"]
    caller_id: str | None = None


class _Call(BaseItem, kw_only=True):
    call_id: str
    name: str
    namespace: str | None = None
    caller: Caller | None = None
    is_async: bool | None = field(default=None, name="async")


class FunctionCall(_Call, kw_only=True, tag="function_call"):
    arguments: str
    parsed_arguments: Any = None  # The SDK's parsed copy of `arguments`, which `model_dump()` includes.


class CustomToolCall(_Call, kw_only=True, tag="custom_tool_call"):
    input: str


class Output(BaseItem, kw_only=True):
    output: str | list[Part]
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    caller: Caller | None = None


class FunctionCallOutput(Output, tag="function_call_output"):
    pass


class CustomToolCallOutput(Output, tag="custom_tool_call_output"):
    pass


class _Search(BaseItem, kw_only=True):
    call_id: str | None = None
    execution: Literal["server", "client"] | None = None


class ToolSearchCall(_Search, kw_only=True, tag="tool_search_call"):
    arguments: Any = None


class ToolSearchOutput(_Search, kw_only=True, tag="tool_search_output"):
    tools: list[AnyTool]


class AdditionalTools(BaseItem, kw_only=True, tag="additional_tools"):
    role: Literal["developer"] | None = None
    tools: list[AnyTool]


class ConfigurationUpdate(BaseItem, kw_only=True, tag="configuration_update"):
    reasoning: ReasoningOptions | None = None
    text: TextOptions | None = None
    tools: Data | None = None


class CompactionTrigger(BaseItem, tag="compaction_trigger"):
    pass


class Compaction(BaseItem, kw_only=True, tag="compaction"):
    encrypted_content: str | None = None


class ContextCompaction(Compaction, tag="context_compaction"):
    pass


class ItemReference(Typed, kw_only=True, tag="item_reference"):
    implied_by: ClassVar[str] = "id"

    id: str


class HostedCall(BaseItem):
    """A call of a tool that is not a function. It is sent to the model as text."""


class ContextItem(BaseItem):
    """Information for the model that is not a message. It is sent to the model as text."""


class OpenAIOnlyItem(BaseItem):
    """An item that only OpenAI supports and that cannot be converted to text. It is refused."""


_HOSTED_CALLS = {
    "web_search_call": "action results",
    "code_interpreter_call": "code container_id outputs",
    "image_generation_call": "result action background error output_format quality revised_prompt size svg_usage",
    "file_search_call": "queries results",
    "mcp_call": "arguments name server_label approval_request_id error output",
    "mcp_list_tools": "server_label tools error",
    "local_shell_call": "call_id action",
    "shell_call": "call_id action caller environment",
    "apply_patch_call": "call_id operation caller",
    "clock_call": "call_id",
    "program": "call_id code fingerprint",
}
_CONTEXT_ITEMS = {
    "local_shell_call_output": "call_id output",
    "shell_call_output": "call_id output caller max_output_length",
    "apply_patch_call_output": "call_id output caller",
    "clock_call_output": "call_id output",
    "program_output": "call_id result",
    "current_time_reminder": "current_time",
    "reasoning_deadline": "deadline reason",
}
_OPENAI_ONLY_ITEMS = {
    "computer_call": "call_id pending_safety_checks action actions",
    "computer_call_output": "call_id output acknowledged_safety_checks",
    "mcp_approval_request": "arguments name server_label",
    "mcp_approval_response": "approval_request_id approve reason",
    "video_metadata_call": "call_id execution file_id video_id",
    "video_metadata_call_output": "call_id execution output",
    "video_read_call": "call_id execution start_seconds end_seconds modalities compression file_id frames video_id",
    "video_read_call_output": "call_id execution output",
}

if TYPE_CHECKING:
    Other = HostedCall | ContextItem | OpenAIOnlyItem
else:
    Other = (
        tagged_union(HostedCall, _HOSTED_CALLS)
        | tagged_union(ContextItem, _CONTEXT_ITEMS)
        | tagged_union(OpenAIOnlyItem, _OPENAI_ONLY_ITEMS)
    )

Item = (
    Message
    | AgentMessage
    | Reasoning
    | FunctionCall
    | FunctionCallOutput
    | CustomToolCall
    | CustomToolCallOutput
    | ToolSearchCall
    | ToolSearchOutput
    | AdditionalTools
    | ConfigurationUpdate
    | CompactionTrigger
    | Compaction
    | ContextCompaction
    | ItemReference
    | Other
)
