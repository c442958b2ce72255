"""From the body of `POST /responses` to a `Turn`. What no route runs is set aside for admission, and not lost."""

from collections.abc import Iterator

from msgspec import Struct

from gateway.core import rules
from gateway.core.errors import invalid
from gateway.core.rules import Rule
from gateway.core.turn import Aside, Message, Options, OutputFormat, Text, Turn
from gateway.protocols.responses.decode_items import Items
from gateway.protocols.responses.decode_tools import decode_choice, decode_tools
from gateway.protocols.responses.echo import echo
from gateway.protocols.responses.wire.content import JsonObjectFormat, JsonSchemaFormat, ReasoningOptions, TextOptions
from gateway.protocols.responses.wire.items import ConfigurationUpdate
from gateway.protocols.responses.wire.request import Request
from gateway.protocols.responses.writer import ResponseWriter
from gateway.protocols.strict import StrictDecoder, freeze

REQUEST = StrictDecoder(Request)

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
    "top_logprobs": rules.LOGPROBS,
    "context_management": rules.CONTEXT_MANAGEMENT,
    "prompt": "Prompt templates are kept at OpenAI. Send the text as `instructions`.",
    "moderation": "No route runs OpenAI's moderation, and skipping a guard would be unsafe. Remove it.",
    "previous_response_id": "Responses are not stored. Send the whole history as `input`.",
    "conversation": "Conversations are not stored. Send the whole history as `input`.",
    "background": "Background jobs need stored responses. Use `stream` instead.",
    "background_options": "Background jobs need stored responses. Use `stream` instead.",
}


class DecodedResponse(Struct, frozen=True):
    request: Request
    turn: Turn

    @property
    def stream(self) -> bool:
        return bool(self.request.stream)

    def writer(self, alias: str) -> ResponseWriter:
        return ResponseWriter(echo(self.request, alias))


def decode(body: bytes, ignored: frozenset[str]) -> DecodedResponse:
    request, asides = REQUEST.decode(body, ignored)
    return DecodedResponse(request, turn_of(request, asides))


def turn_of(request: Request, asides: list[Aside]) -> Turn:
    asides += _asides(request)
    tools = list(decode_tools(request.tools or [], "tools", asides))
    messages = [Message("system", [Text(request.instructions)], "instructions")] if request.instructions else []
    if isinstance(request.input, str):
        messages.append(Message("user", [Text(request.input)], "input"))
    items = Items(request.input if isinstance(request.input, list) else (), asides)
    if not (messages or request.input or request.prompt or request.previous_response_id or request.conversation):
        raise invalid("input", "This field is required, and may not be empty.")
    return Turn(
        model=request.model,
        messages=messages + items.messages,
        tools=tools + items.tools,
        choice=decode_choice(request.tool_choice),
        options=_options(request, items, asides),
        compact=items.compact,
        asides=asides,
        paths=_PATHS,
    )


def _asides(request: Request) -> Iterator[Aside]:
    for name, verdict in _SET_ASIDE.items():
        if getattr(request, name):
            yield Aside(name, verdict)
    if request.store:
        yield Aside("store", rules.STORE)
    if request.truncation == "auto":
        yield Aside("truncation", rules.TRUNCATION)
    if request.prompt_cache_options and request.prompt_cache_options.prewarm:
        yield Aside("prompt_cache_options.prewarm", "No route can fill its cache without answering. Remove it.")
    for index, name in enumerate(request.include or ()):
        if name == "message.output_text.logprobs":
            yield Aside(f"include[{index}]", rules.LOGPROBS)
        elif name not in (
            "reasoning.encrypted_content",
            "web_search_call.action.sources",
            "code_interpreter_call.outputs",
        ):
            yield Aside(f"include[{index}]", rules.INCLUDE)


def _options(request: Request, items: Items, asides: list[Aside]) -> Options:
    effort = summary = verbosity = output_format = None
    # A `configuration_update` item changes the request's own settings from its place on, so the last word stands.
    sources: list[tuple[str, Request | ConfigurationUpdate]] = [("", request)]
    for path, said in sources + [(f"{path}.", update) for path, update in items.updates]:
        if said is not request and said.tools:
            asides.append(Aside(f"{path}tools", "Tools cannot be changed by an item. Send the new list as `tools`."))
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


def _reasoning_asides(reasoning: ReasoningOptions, path: str) -> Iterator[Aside]:
    if reasoning.context not in (None, "auto"):
        yield Aside(f"{path}.context", rules.REASONING_CONTEXT)
    if reasoning.mode not in (None, "standard"):
        yield Aside(f"{path}.mode", rules.REASONING_OPTION)
    if reasoning.experimental:
        yield Aside(f"{path}.experimental", rules.REASONING_OPTION)


def _output_format(text: TextOptions, path: str) -> OutputFormat | None:
    match text.format:
        case JsonSchemaFormat(schema=schema, name=name, description=description, strict=strict):
            return OutputFormat(freeze(schema, f"{path}.format.schema"), name or "output", description, strict)
        case JsonObjectFormat():
            return OutputFormat()
    return None
