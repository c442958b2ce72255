"""Decodes the body of `POST /responses` into a `Turn`. Unsupported fields are listed in it for admission to handle."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from gateway.core import rules
from gateway.core.errors import invalid
from gateway.core.ids import new_id
from gateway.core.rules import Rule
from gateway.core.turn import Message, Options, OutputFormat, Text, Turn, UnsupportedField
from gateway.protocols.refusals import NO_LOGPROBS
from gateway.protocols.responses.decode_items import DecodedItems
from gateway.protocols.responses.decode_tools import decode_tool_choice, decode_tools
from gateway.protocols.responses.echo import echo_request_fields
from gateway.protocols.responses.request_decoder import RequestDecoder
from gateway.protocols.responses.wire.content import JsonObjectFormat, JsonSchemaFormat, ReasoningOptions, TextOptions
from gateway.protocols.responses.wire.items import ConfigurationUpdate, Item
from gateway.protocols.responses.wire.request import Request, SocketRequest
from gateway.protocols.responses.writer import ResponseWriter
from gateway.protocols.strict import to_compact_json
from gateway.protocols.vendor_fields import with_vendor_options

REQUEST = RequestDecoder(Request)
_FRAME = RequestDecoder(SocketRequest)

_PATHS = {
    "messages": "input",
    "choice": "tool_choice",
    "parallel_calls": "parallel_tool_calls",
    "output_format": "text.format",
    "verbosity": "text.verbosity",
    "effort": "reasoning.effort",
    "reasoning_summary": "reasoning.summary",
    "cache_key": "prompt_cache_key",
}

# Fields that no route supports, each with the rule under which it is ignored, or the reason why it is refused.
_UNSUPPORTED_FIELDS: dict[str, Rule | str] = {
    "client_metadata": rules.CLIENT_METADATA,
    "access_programs": rules.OPENAI_ACCOUNT,
    "storage_routing": rules.OPENAI_ACCOUNT,
    "request_country": rules.OPENAI_ACCOUNT,
    "prompt_cache_options": rules.CACHE_HINT,
    "prompt_cache_retention": rules.CACHE_HINT,
    "stream_options": rules.STREAM_OPTIONS,
    "image": rules.MEDIA_DETAIL,
    "top_logprobs": NO_LOGPROBS,
    "background_options": rules.SERVICE_TIER,
    "prompt": "Prompt templates are stored at OpenAI and are not available here. Send the text as `instructions`.",
    "moderation": "OpenAI's moderation is not supported, and ignoring it would be unsafe. Remove this field.",
}


class ResponsesRequest(Struct, frozen=True):
    """A decoded request. `turn` holds only the body's content. If `needs_history`, see `build_turn_with_history`."""

    request: Request
    turn: Turn
    ignored_fields: list[UnsupportedField]  # The fields that the operator has declared ignored.
    needs_history: bool
    id: str

    @property
    def stream(self) -> bool:
        return bool(self.request.stream)

    @property
    def stored(self) -> bool:
        return self.request.store is not False

    def writer(self, alias: str, omitted: frozenset[str] = frozenset()) -> ResponseWriter:
        return ResponseWriter(echo_request_fields(self.request, self.turn, self.id, alias, omitted))

    def build_turn_with_history(self, history: Sequence[Item], inputs: Sequence[Item]) -> Turn:
        """The turn with its stored history. `inputs` are the items of `input`, with all references resolved."""
        return _build_turn(self.request, [*self.ignored_fields], history, inputs)[0]


class CompactionRequest(ResponsesRequest, frozen=True):
    """A request to `POST /responses/compact`."""

    @property
    def stored(self) -> bool:
        return False


def decode(body: bytes, ignored: frozenset[str]) -> ResponsesRequest:
    return _build_request(*REQUEST.decode(body, ignored))


def decode_parsed(body: object, ignored: frozenset[str]) -> ResponsesRequest:
    return _build_request(*REQUEST.convert(body, ignored))


def decode_websocket_frame(frame: bytes, ignored: frozenset[str]) -> ResponsesRequest:
    request, ignored_fields = _FRAME.decode(frame, ignored)
    if request.background:
        raise invalid("background", "Background responses are not supported on a WebSocket. Use POST /responses.")
    request.stream = True
    return _build_request(request, ignored_fields)


def decode_compaction(body: bytes, ignored: frozenset[str]) -> CompactionRequest:
    request, ignored_fields = REQUEST.decode(body, ignored)
    if not request.model:
        raise invalid("model", "This field is required.")
    for name in ("stream", "store", "background", "context_management"):
        if getattr(request, name):
            raise invalid(
                name, "/responses/compact gives one reply, which is not streamed or stored. Remove this field."
            )
    return CompactionRequest(*astuple(_build_request(request, ignored_fields)))


def is_warm_up(request: Request) -> bool:
    return isinstance(request, SocketRequest) and request.generate is False


def _build_request(request: Request, ignored_fields: list[UnsupportedField]) -> ResponsesRequest:
    continues = bool(request.previous_response_id or request.conversation)
    if request.input in (None, []) and not (request.instructions or request.prompt or continues or is_warm_up(request)):
        raise invalid("input", "This field is required, and may not be empty.")
    if request.conversation and request.previous_response_id:
        raise invalid("conversation", "Send either conversation or previous_response_id, not both.")
    if request.store is False and (request.conversation or request.background):
        raise invalid("store", "conversation and background need a stored response. Remove store: false.")
    turn, has_references = _build_turn(
        request, [*ignored_fields], (), request.input if isinstance(request.input, list) else ()
    )
    return ResponsesRequest(request, turn, ignored_fields, continues or has_references, new_id("resp"))


def _build_turn(
    request: Request, unsupported_fields: list[UnsupportedField], history: Sequence[Item], inputs: Sequence[Item]
) -> tuple[Turn, bool]:
    unsupported_fields += _find_unsupported_fields(request)
    tools = list(decode_tools(request.tools or [], "tools", unsupported_fields))
    messages = [Message("system", [Text(request.instructions)], "instructions")] if request.instructions else []
    history_items, items = (
        DecodedItems(history, unsupported_fields, "history"),
        DecodedItems(inputs, unsupported_fields),
    )
    messages += history_items.messages
    if isinstance(request.input, str):
        messages.append(Message("user", [Text(request.input)], "input"))
    else:
        messages += items.messages
    turn = Turn(
        model=request.model,
        messages=messages,
        tools=tools + history_items.tools + items.tools,
        choice=decode_tool_choice(request.tool_choice),
        options=with_vendor_options(
            _decode_options(request, history_items.updates + items.updates, unsupported_fields), request
        ),
        compact=items.compact,
        unsupported_fields=unsupported_fields,
        paths=_PATHS,
    )
    return turn, items.has_references


def _find_unsupported_fields(request: Request) -> Iterator[UnsupportedField]:
    for name, rule_or_reason in _UNSUPPORTED_FIELDS.items():
        if getattr(request, name):
            yield UnsupportedField(name, rule_or_reason)
    if request.storage_routing and request.store is not False:
        yield UnsupportedField(
            "storage_routing",
            "The gateway stores responses only in its own database. Remove it, or set store to false.",
        )
    if request.prompt_cache_options and request.prompt_cache_options.prewarm:
        yield UnsupportedField(
            "prompt_cache_options.prewarm", "Prewarming the prompt cache is not supported. Remove this field."
        )
    for index, name in enumerate(request.include or ()):
        if name == "message.output_text.logprobs":
            yield UnsupportedField(f"include[{index}]", NO_LOGPROBS)
        elif name not in (
            "reasoning.encrypted_content",
            "web_search_call.action.sources",
            "code_interpreter_call.outputs",
        ):
            yield UnsupportedField(f"include[{index}]", rules.INCLUDE)


def _decode_options(
    request: Request, updates: list[tuple[str, ConfigurationUpdate]], unsupported_fields: list[UnsupportedField]
) -> Options:
    effort = summary = verbosity = output_format = None
    # A `configuration_update` item overrides the request's settings, and a later item overrides an earlier one.
    sources: list[tuple[str, Request | ConfigurationUpdate]] = [("", request)]
    for path, source in sources + [(f"{path}.", update) for path, update in updates]:
        if source is not request and source.tools:
            unsupported_fields.append(
                UnsupportedField(f"{path}tools", "Tools cannot be changed by an item. Send the new list as `tools`.")
            )
        if reasoning := source.reasoning:
            unsupported_fields += _unsupported_reasoning_fields(reasoning, f"{path}reasoning")
            effort = effort if reasoning.effort is None else str(reasoning.effort)[:32].strip().lower()
            summary = reasoning.summary or reasoning.generate_summary or summary
        if text := source.text:
            verbosity = text.verbosity or verbosity
            output_format = _decode_output_format(text, f"{path}text") if text.format else output_format
    return Options(
        temperature=request.temperature,
        top_p=request.top_p,
        max_output_tokens=request.max_output_tokens,
        output_format=output_format,
        parallel_calls=request.parallel_tool_calls,
        effort=effort or None,
        reasoning_summary=summary,
        verbosity=verbosity,
        presence_penalty=request.presence_penalty or None,
        frequency_penalty=request.frequency_penalty or None,
        max_tool_calls=request.max_tool_calls,
        cache_key=request.prompt_cache_key,
        service_tier=request.service_tier,
        user=request.safety_identifier or request.user,
    )


def _unsupported_reasoning_fields(reasoning: ReasoningOptions, path: str) -> Iterator[UnsupportedField]:
    if reasoning.context not in (None, "auto"):
        yield UnsupportedField(f"{path}.context", rules.REASONING_CONTEXT)
    if reasoning.mode not in (None, "standard"):
        yield UnsupportedField(f"{path}.mode", rules.REASONING_OPTION)
    if reasoning.experimental:
        yield UnsupportedField(f"{path}.experimental", rules.REASONING_OPTION)


def _decode_output_format(text: TextOptions, path: str) -> OutputFormat | None:
    match text.format:
        case JsonSchemaFormat(schema=schema, name=name, description=description, strict=strict):
            return OutputFormat(to_compact_json(schema, f"{path}.format.schema"), name or "output", description, strict)
        case JsonObjectFormat():
            return OutputFormat()
    return None
