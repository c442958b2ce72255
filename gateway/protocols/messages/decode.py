"""Decodes the body of `POST /messages` into a `Turn`. Unsupported fields are listed in it for admission."""

from collections.abc import Iterator

from msgspec import Struct

from gateway.core import rules
from gateway.core.errors import invalid
from gateway.core.rules import Rule
from gateway.core.turn import Options, OutputFormat, Turn, UnsupportedField
from gateway.protocols.lenient import LenientDecoder
from gateway.protocols.messages import wire
from gateway.protocols.messages.decode_messages import MessageDecoder
from gateway.protocols.messages.decode_tools import ToolDecoder
from gateway.protocols.messages.rules import CONTEXT_MANAGEMENT, SAFEGUARDS
from gateway.protocols.messages.writer import MessagesWriter
from gateway.protocols.strict import to_compact_json

REQUEST = LenientDecoder(wire.Request)

_PATHS = {
    "choice": "tool_choice",
    "parallel_calls": "tool_choice.disable_parallel_tool_use",
    "output_format": "output_config.format",
    "effort": "output_config.effort",
    "reasoning_summary": "thinking.display",
    "thinking_budget": "thinking.budget_tokens",
    "max_output_tokens": "max_tokens",
    "stop": "stop_sequences",
    "user": "metadata.user_id",
}

# Fields that no route supports, each with the rule under which it is ignored, or the reason why it is refused.
_UNSUPPORTED_FIELDS: dict[str, Rule | str] = {
    "cache_control": rules.CACHE_HINT,
    "diagnostics": rules.CACHE_HINT,
    "safeguards": SAFEGUARDS,
    "mcp_servers": "A request cannot make the provider connect to a server. Run the MCP client yourself.",
    "container": "The gateway has no code containers. Remove this field.",
    "thread": "The gateway does not store Messages conversations. Remove this field, and send the whole history.",
    "compaction": "The gateway cannot return a compaction block. Remove this field, and ask the model for a summary.",
    "billing_policy": "The gateway's profile decides which account pays. Remove this field.",
}
_DEFAULT_EFFORT = "high"  # As at Anthropic.


class DecodedMessages(Struct, frozen=True):
    turn: Turn
    stream: bool

    def writer(self, alias: str, omitted: frozenset[str] = frozenset()) -> MessagesWriter:
        return MessagesWriter(alias)


def decode(body: bytes, ignored: frozenset[str]) -> DecodedMessages:
    request, unsupported_fields = REQUEST.decode(body, ignored)
    unsupported_fields += _find_unsupported_fields(request)
    tools = ToolDecoder(request, unsupported_fields)
    messages = MessageDecoder(tools, unsupported_fields).decode(request)
    turn = Turn(
        model=request.model,
        messages=messages,
        tools=tools.offered_tools(),
        choice=tools.decode_tool_choice(request.tool_choice),
        options=_decode_options(request, tools.max_searches),
        unsupported_fields=unsupported_fields,
        paths=_PATHS | {"max_tool_calls": tools.max_searches_path},
    )
    return DecodedMessages(turn, bool(request.stream))


def _find_unsupported_fields(request: wire.Request) -> Iterator[UnsupportedField]:
    for name, rule_or_reason in _UNSUPPORTED_FIELDS.items():
        if getattr(request, name):
            yield UnsupportedField(name, rule_or_reason)
    if request.metadata and _is_client_metadata(request.metadata.user_id or ""):
        yield UnsupportedField("metadata.user_id", rules.CLIENT_METADATA)
    if request.speed not in (None, "standard"):
        yield UnsupportedField("speed", rules.SERVICE_TIER)
    if request.inference_geo not in (None, "global"):
        yield UnsupportedField("inference_geo", "The gateway cannot choose where the model runs. Remove this field.")
    if request.thinking and request.thinking.display not in (None, "summarized"):
        # The text cannot be left out: some providers need it back on the next turn.
        yield UnsupportedField("thinking.display", rules.REASONING_SUMMARY)
    edits = request.context_management.edits if request.context_management else None
    for index, edit in enumerate(edits or ()):
        # Claude Code always sends the edit that keeps all thinking, which changes nothing.
        if edit.get("keep") not in ("all", {"type": "all"}):
            yield UnsupportedField(f"context_management.edits[{index}]", CONTEXT_MANAGEMENT)


def _decode_options(request: wire.Request, max_searches: int | None) -> Options:
    effort, budget = _decode_effort_and_budget(request)
    user_id = request.metadata.user_id if request.metadata else None
    serial = request.tool_choice and request.tool_choice.disable_parallel_tool_use
    return Options(
        temperature=request.temperature,
        top_p=request.top_p,
        top_k=request.top_k or None,
        max_output_tokens=request.max_tokens,
        output_format=_decode_output_format(request),
        parallel_calls=False if serial else None,
        effort=effort,
        thinking_budget=budget,
        reasoning_summary="auto" if request.thinking and effort != "none" else None,
        stop=tuple(dict.fromkeys(filter(None, request.stop_sequences or ()))) or None,
        max_tool_calls=max_searches,
        service_tier="default" if request.service_tier == "standard_only" else None,
        user=user_id if user_id and not _is_client_metadata(user_id) else None,
    )


def _decode_effort_and_budget(request: wire.Request) -> tuple[str | None, int | None]:
    """The reasoning effort and the thinking budget in tokens."""
    # A system message can change the effort for the rest of the conversation.
    configs = [request.output_config]
    configs += (message.output_config for message in request.messages if isinstance(message, wire.SystemMessage))
    effort = next((config.effort.strip().lower() for config in reversed(configs) if config and config.effort), None)
    match request.thinking:
        case wire.Thinking(type="disabled" | "between_tools"):
            return "none", None
        case wire.Thinking(type="enabled", budget_tokens=int(budget)):
            return effort or None, budget
        case wire.Thinking():
            return effort or _DEFAULT_EFFORT, None
    return effort or None, None


def _is_client_metadata(user_id: str) -> bool:
    """Claude Code sends JSON with the ids of its device and its session, in place of an end user's id."""
    return user_id.startswith("{") and '"session_id"' in user_id


def _decode_output_format(request: wire.Request) -> OutputFormat | None:
    given = request.output_config.format if request.output_config else None
    if given and request.output_format:
        raise invalid("output_format", "Send either `output_config.format` or the older `output_format`, not both.")
    path = "output_config.format" if given else "output_format"
    given = given or request.output_format
    return OutputFormat(to_compact_json(given.schema, f"{path}.schema"), strict=True) if given else None
