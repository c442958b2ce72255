"""From the body of `POST /responses` to a `Turn`. What no route runs is set aside for admission, and not lost."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from gateway.core import rules
from gateway.core.errors import invalid
from gateway.core.ids import new_id
from gateway.core.rules import Rule
from gateway.core.turn import Message, Options, OutputFormat, Text, Turn, UnsupportedField
from gateway.protocols.refusals import NO_LOGPROBS
from gateway.protocols.responses.decode_items import Items
from gateway.protocols.responses.decode_tools import decode_choice, decode_tools
from gateway.protocols.responses.echo import echo
from gateway.protocols.responses.request_decoder import RequestDecoder
from gateway.protocols.responses.wire.content import JsonObjectFormat, JsonSchemaFormat, ReasoningOptions, TextOptions
from gateway.protocols.responses.wire.items import ConfigurationUpdate, Item
from gateway.protocols.responses.wire.request import Request, SocketRequest
from gateway.protocols.responses.writer import ResponseWriter
from gateway.protocols.strict import to_compact_json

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

# Fields that no route runs: the rule that each is ignored under, or the reason that it is refused.
_SET_ASIDE: dict[str, Rule | str] = {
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
    "prompt": "Prompt templates are kept at OpenAI. Send the text as `instructions`.",
    "moderation": "No route runs OpenAI's moderation, and skipping a guard would be unsafe. Remove it.",
}


class ResponsesRequest(Struct, frozen=True):
    """Its `turn` holds only what the body says. If it `recalls`, the whole turn is `turn_after` the stored items."""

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
        return ResponseWriter(echo(self.request, self.id, alias, omitted))

    def with_history(self, history: Sequence[Item], inputs: Sequence[Item]) -> Turn:
        """`inputs` are the items of `input`, with no reference left among them."""
        return _turn(self.request, [*self.ignored_fields], history, inputs)[0]


class CompactionRequest(ResponsesRequest, frozen=True):
    """A request to `POST /responses/compact`."""

    @property
    def stored(self) -> bool:
        return False


def decode(body: bytes, ignored: frozenset[str]) -> ResponsesRequest:
    return _decoded(*REQUEST.decode(body, ignored))


def decode_frame(frame: bytes, ignored: frozenset[str]) -> ResponsesRequest:
    request, declared = _FRAME.decode(frame, ignored)
    if request.background:
        raise invalid("background", "A WebSocket runs no background jobs. Use POST /responses.")
    request.stream = True
    return _decoded(request, declared)


def decode_compaction(body: bytes, ignored: frozenset[str]) -> CompactionRequest:
    request, declared = REQUEST.decode(body, ignored)
    if not request.model:
        raise invalid("model", "This field is required.")
    for name in ("stream", "store", "background", "context_management"):
        if getattr(request, name):
            raise invalid(name, "A compaction is one plain reply, and is not stored. Leave this field out.")
    return CompactionRequest(*astuple(_decoded(request, declared)))


def is_warm_up(request: Request) -> bool:
    return isinstance(request, SocketRequest) and request.generate is False


def _decoded(request: Request, declared: list[UnsupportedField]) -> ResponsesRequest:
    continues = bool(request.previous_response_id or request.conversation)
    if request.input in (None, []) and not (request.instructions or request.prompt or continues or is_warm_up(request)):
        raise invalid("input", "This field is required, and may not be empty.")
    if request.conversation and request.previous_response_id:
        raise invalid("conversation", "Give either this or previous_response_id.")
    if request.store is False and (request.conversation or request.background):
        raise invalid("store", "A conversation and a background job are both stored. Leave this field out.")
    turn, refers = _turn(request, [*declared], (), request.input if isinstance(request.input, list) else ())
    return ResponsesRequest(request, turn, declared, continues or refers, new_id("resp"))


def _turn(
    request: Request, asides: list[UnsupportedField], history: Sequence[Item], inputs: Sequence[Item]
) -> tuple[Turn, bool]:
    asides += _asides(request)
    tools = list(decode_tools(request.tools or [], "tools", asides))
    messages = [Message("system", [Text(request.instructions)], "instructions")] if request.instructions else []
    past, items = Items(history, asides, "history"), Items(inputs, asides)
    messages += past.messages
    if isinstance(request.input, str):
        messages.append(Message("user", [Text(request.input)], "input"))
    else:
        messages += items.messages
    turn = Turn(
        model=request.model,
        messages=messages,
        tools=tools + past.tools + items.tools,
        choice=decode_choice(request.tool_choice),
        options=_options(request, past.updates + items.updates, asides),
        compact=items.compact,
        unsupported_fields=asides,
        paths=_PATHS,
    )
    return turn, items.refers


def _asides(request: Request) -> Iterator[UnsupportedField]:
    for name, verdict in _SET_ASIDE.items():
        if getattr(request, name):
            yield UnsupportedField(name, verdict)
    if request.storage_routing and request.store is not False:
        yield UnsupportedField(
            "storage_routing",
            "The gateway stores responses only in its own database. Remove it, or set store to false.",
        )
    if request.prompt_cache_options and request.prompt_cache_options.prewarm:
        yield UnsupportedField(
            "prompt_cache_options.prewarm", "No route can fill its cache without answering. Remove it."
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


def _options(
    request: Request, updates: list[tuple[str, ConfigurationUpdate]], asides: list[UnsupportedField]
) -> Options:
    effort = summary = verbosity = output_format = None
    # A `configuration_update` item changes the request's own settings from its place on, so the last word stands.
    sources: list[tuple[str, Request | ConfigurationUpdate]] = [("", request)]
    for path, said in sources + [(f"{path}.", update) for path, update in updates]:
        if said is not request and said.tools:
            asides.append(
                UnsupportedField(f"{path}tools", "Tools cannot be changed by an item. Send the new list as `tools`.")
            )
        if reasoning := said.reasoning:
            asides += _reasoning_asides(reasoning, f"{path}reasoning")
            effort = effort if reasoning.effort is None else str(reasoning.effort)[:32].strip().lower()
            summary = reasoning.summary or reasoning.generate_summary or summary
        if text := said.text:
            verbosity = text.verbosity or verbosity
            output_format = _output_format(text, f"{path}text") if text.format else output_format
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


def _reasoning_asides(reasoning: ReasoningOptions, path: str) -> Iterator[UnsupportedField]:
    if reasoning.context not in (None, "auto"):
        yield UnsupportedField(f"{path}.context", rules.REASONING_CONTEXT)
    if reasoning.mode not in (None, "standard"):
        yield UnsupportedField(f"{path}.mode", rules.REASONING_OPTION)
    if reasoning.experimental:
        yield UnsupportedField(f"{path}.experimental", rules.REASONING_OPTION)


def _output_format(text: TextOptions, path: str) -> OutputFormat | None:
    match text.format:
        case JsonSchemaFormat(schema=schema, name=name, description=description, strict=strict):
            return OutputFormat(to_compact_json(schema, f"{path}.format.schema"), name or "output", description, strict)
        case JsonObjectFormat():
            return OutputFormat()
    return None
