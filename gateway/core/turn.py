"""`Turn`: a complete request to a model, independent of any API.

A `path` is the public field that a value came from, such as `input[3].content[0]`, so that a refusal can name it.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct, field

from gateway.core.envelope import ProviderState
from gateway.core.rules import Rule


class ToolCallKind(StrEnum):
    FUNCTION = "function"  # Takes a JSON object.
    FREEFORM = "freeform"  # Takes raw text.
    SEARCH = "search"  # Asks the client for more tools.


class Grammar(Struct, frozen=True):
    syntax: str
    definition: str


class Tool(Struct, frozen=True, gc=False):
    """A tool that the client runs."""

    kind: ToolCallKind
    name: str
    path: str
    description: str = ""
    schema: bytes | None = None  # Compact JSON, ready to embed in a body or to use as a cache key.
    strict: bool | None = False  # None: a Responses client left it out, so OpenAI decides from the schema.
    grammar: Grammar | None = None
    namespace: str | None = None
    namespace_description: str = ""
    deferred: bool = False  # The model sees it only after a tool result has it in `discovered_tools`.


class HostedTool(Struct, frozen=True):
    """A tool that the provider runs. `name` is OpenAI's type for it, without a date or `_preview`."""

    name: str
    path: str
    options: Mapping[str, Any] = {}
    past: bool = False  # It comes from the history, which the client cannot change.


class Text(Struct, frozen=True, gc=False):
    text: str
    phase: str | None = None


MediaKind = Literal["image", "document", "audio"]


class Media(Struct, frozen=True):
    """An attachment. It has a `url`, which may be a data URL, or a `file_id`."""

    kind: MediaKind
    path: str
    url: str | None = None
    file_id: str | None = None
    filename: str | None = None
    detail: str | None = None
    verified: bool = False  # The file id is the caller's, and the selected route holds that file.

    @property
    def is_inline(self) -> bool:
        return self.url is not None and self.url[:5].lower() == "data:"


class ToolCall(Struct, frozen=True, gc=False):
    kind: ToolCallKind
    id: str
    name: str
    arguments: str  # Exactly as the model wrote them, so possibly not valid JSON.
    namespace: str | None = None
    state: ProviderState | None = None


class ToolResult(Struct, frozen=True, gc=False):
    call_id: str | None
    content: list[Text | Media]
    name: str | None = None
    discovered_tools: list[Tool] | None = None  # What a tool search found.
    id_field: str | None = None  # The public field that holds `call_id`, if the client gave one.
    is_error: bool = False  # The tool failed, and the content says why.


class Thought(Struct, frozen=True):
    text: str
    state: ProviderState | None = None


class HostedToolRun(Struct, frozen=True):
    """An earlier run of a hosted tool, with a text description that any model can read."""

    tool: str
    as_text: str


class CompactionSummary(Struct, frozen=True):
    """The summary that replaces a compacted history. `text` is None if the gateway cannot read the summary."""

    text: str | None
    encrypted: str | None = None  # A summary that another server encrypted. Only that server can read it.


Part = Text | Media | ToolCall | ToolResult | Thought | HostedToolRun | CompactionSummary
Role = Literal["system", "user", "assistant", "tool"]


class Message(Struct, frozen=True, gc=False):
    role: Role
    parts: list[Part]
    path: str
    name: str | None = None  # The author's name.


class ToolName(Struct, frozen=True):
    name: str
    namespace: str | None = None
    hosted: bool = False


class ToolChoice(Struct, frozen=True):
    """`only` limits which tools may be called. With `required` and one name, it forces that tool."""

    mode: Literal["auto", "none", "required"] = "auto"
    only: tuple[ToolName, ...] | None = None


class OutputFormat(Struct, frozen=True):
    """JSON output. With no schema, any JSON object is accepted."""

    schema: bytes | None = None
    name: str = "output"
    description: str | None = None
    strict: bool | None = None


class Options(Struct, kw_only=True, frozen=True):
    """None means not set. Each provider lists the options that it supports; admission ignores or refuses the rest."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    max_output_tokens: int | None = None
    output_format: OutputFormat | None = None
    parallel_calls: bool | None = None
    effort: str | None = None
    thinking_budget: int | None = None
    reasoning_summary: str | None = None
    verbosity: str | None = None
    stop: tuple[str, ...] | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: Mapping[str, float] | None = None
    max_tool_calls: int | None = None
    cache_key: str | None = None
    service_tier: str | None = None
    user: str | None = None
    profanity_check: bool | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None


class UnsupportedField(Struct, frozen=True):
    """A request field that no route supports. Admission ignores it under its rule, or refuses it with the reason."""

    path: str | None
    rule_or_reason: Rule | str


class Turn(Struct, kw_only=True, frozen=True):
    model: str | None
    messages: list[Message]
    tools: list[Tool | HostedTool] = []
    choice: ToolChoice = field(default_factory=ToolChoice)
    options: Options = field(default_factory=Options)
    compact: bool = False  # Answer with a summary of the history.
    accepts_silence: bool = False  # The model is being asked again, and may confirm that it has nothing to say.
    unsupported_fields: list[UnsupportedField] = []
    # The client's field name for an option, `messages` or `choice`, if it differs from ours.
    paths: Mapping[str, str] = {}

    @property
    def offers_client_tools(self) -> bool:
        """Whether the model may answer with a call for the client to run."""
        return not self.compact and self.choice.mode != "none" and any(isinstance(tool, Tool) for tool in self.tools)

    def path_of(self, name: str) -> str:
        return self.paths.get(name, name)
