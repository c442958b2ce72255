"""Decodes the body of `POST /chat/completions` into a `Turn`. Unsupported fields are listed in it for admission."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from gateway.core import rules
from gateway.core.errors import invalid
from gateway.core.rules import Rule
from gateway.core.turn import (
    Grammar,
    HostedTool,
    Options,
    OutputFormat,
    Tool,
    ToolCallKind,
    ToolChoice,
    ToolName,
    Turn,
    UnsupportedField,
)
from gateway.protocols.chat import wire
from gateway.protocols.chat.decode_messages import MessageDecoder
from gateway.protocols.chat.responses_body import decode_responses_body, is_responses_body
from gateway.protocols.chat.rules import LEGACY_FUNCTIONS, NOT_STORED, PREDICTION
from gateway.protocols.chat.writer import ChatWriter
from gateway.protocols.mixed_shapes import nest_fields_as_in_chat
from gateway.protocols.refusals import NO_LOGPROBS
from gateway.protocols.strict import StrictDecoder, parse_json, to_compact_json
from gateway.protocols.vendor_fields import with_vendor_options

REQUEST = StrictDecoder(wire.Request)

_PATHS = {
    "choice": "tool_choice",
    "parallel_calls": "parallel_tool_calls",
    "output_format": "response_format",
    "effort": "reasoning_effort",
    "reasoning_summary": "reasoning_effort",
    "thinking_budget": "thinking.budget_tokens",
    "max_output_tokens": "max_completion_tokens",
    "cache_key": "prompt_cache_key",
}
# If a request uses an alternative field for the same option, an error names the field that it used.
_ALTERNATIVE_PATHS = {
    "max_tokens": {"max_output_tokens": "max_tokens"},
    "thinking": {"effort": "thinking"},
    "reasoning": {"effort": "reasoning.effort", "thinking_budget": "reasoning.max_tokens"},
    "functions": {"tools": "functions", "choice": "function_call"},
}
_NO_AUDIO_OUTPUT = "Audio output is not supported. Ask for text only."

# Fields that no route supports, each with the rule under which it is ignored, or the reason why it is refused.
_UNSUPPORTED_FIELDS: dict[str, Rule | str] = {
    "cache_control": rules.CACHE_HINT,
    "prompt_cache_options": rules.CACHE_HINT,
    "prompt_cache_retention": rules.CACHE_HINT,
    "logprobs": NO_LOGPROBS,
    "top_logprobs": NO_LOGPROBS,
    "store": NOT_STORED,
    "metadata": NOT_STORED,
    "prediction": PREDICTION,
    "functions": LEGACY_FUNCTIONS,
    "audio": _NO_AUDIO_OUTPUT,
    "moderation": "OpenAI's moderation is not supported, and ignoring it would be unsafe. Remove this field.",
}


class DecodedChat(Struct, frozen=True):
    turn: Turn
    stream: bool
    include_usage: bool
    legacy_functions: bool

    def writer(self, alias: str, omitted: frozenset[str] = frozenset()) -> ChatWriter:
        return ChatWriter(alias, include_usage=self.include_usage, legacy_functions=self.legacy_functions)


def decode(body: bytes, ignored: frozenset[str]) -> DecodedChat:
    unsupported_fields: list[UnsupportedField] = []
    if (request := REQUEST.decode_exact(body)) is None:
        if is_responses_body(parsed := parse_json(body)):
            return DecodedChat(*decode_responses_body(parsed, ignored), legacy_functions=False)
        nest_fields_as_in_chat(parsed)
        request, unsupported_fields = REQUEST.convert(parsed, ignored)
    if request.functions and request.tools:
        raise invalid("functions", "Send either `tools` or the deprecated `functions`, not both.")
    unsupported_fields += _find_unsupported_fields(request)
    paths = _PATHS
    for name, others in _ALTERNATIVE_PATHS.items():
        if getattr(request, name):
            paths = paths | others
    turn = Turn(
        model=request.model,
        messages=MessageDecoder(unsupported_fields).decode(request.messages),
        tools=list(_decode_tools(request, unsupported_fields)),
        choice=_decode_tool_choice(request),
        options=with_vendor_options(_decode_options(request), request),
        unsupported_fields=unsupported_fields,
        paths=paths,
    )
    include_usage = bool(
        (request.stream_options and request.stream_options.include_usage) or (request.usage and request.usage.include)
    )
    return DecodedChat(turn, bool(request.stream), include_usage, bool(request.functions))


def _find_unsupported_fields(request: wire.Request) -> Iterator[UnsupportedField]:
    for name, rule_or_reason in _UNSUPPORTED_FIELDS.items():
        if getattr(request, name):
            yield UnsupportedField(name, rule_or_reason)
    if request.reasoning and (request.reasoning.exclude or request.reasoning.summary not in (None, "auto")):
        yield UnsupportedField("reasoning", rules.REASONING_SUMMARY)
    if request.n and request.n > 1:
        yield UnsupportedField("n", "Only n=1 is supported. Send a separate request for each choice.")
    if "audio" in (request.modalities or ()):
        yield UnsupportedField("modalities", _NO_AUDIO_OUTPUT)
    if request.stream_options and request.stream_options.include_obfuscation:
        yield UnsupportedField("stream_options.include_obfuscation", rules.STREAM_OPTIONS)
    if request.prompt_cache_options and request.prompt_cache_options.prewarm:
        yield UnsupportedField(
            "prompt_cache_options.prewarm", "Prewarming the prompt cache is not supported. Remove this field."
        )


def _decode_tools(request: wire.Request, unsupported_fields: list[UnsupportedField]) -> Iterator[Tool | HostedTool]:
    for index, tool in enumerate(request.tools or ()):
        if tool.cache_control:
            unsupported_fields.append(UnsupportedField(f"tools[{index}].cache_control", rules.CACHE_HINT))
        if isinstance(tool, wire.FunctionTool):
            yield _decode_function_tool(tool.function, f"tools[{index}].function")
        else:
            yield _decode_custom_tool(tool.custom, f"tools[{index}].custom")
    for index, function in enumerate(request.functions or ()):
        yield _decode_function_tool(function, f"functions[{index}]")
    if search := request.web_search_options:
        options = msgspec.to_builtins(search)
        if search.user_location:
            options["user_location"] = {"type": "approximate", **options["user_location"]["approximate"]}
        yield HostedTool("web_search", "web_search_options", options)


def _decode_function_tool(function: wire.Function, path: str) -> Tool:
    schema = to_compact_json(function.parameters, f"{path}.parameters") if function.parameters else None
    return Tool(ToolCallKind.FUNCTION, function.name, path, function.description or "", schema, bool(function.strict))


def _decode_custom_tool(custom: wire.Custom, path: str) -> Tool:
    grammar = None
    if isinstance(custom.format, wire.GrammarFormat):
        grammar = Grammar(custom.format.grammar.syntax, custom.format.grammar.definition)
    return Tool(ToolCallKind.FREEFORM, custom.name, path, custom.description or "", grammar=grammar)


def _decode_tool_choice(request: wire.Request) -> ToolChoice:
    if request.tool_choice and request.function_call:
        raise invalid("function_call", "Send either `tool_choice` or the deprecated `function_call`, not both.")
    choice = request.tool_choice or request.function_call or "auto"
    if isinstance(choice, str):
        return ToolChoice(choice)
    if isinstance(choice, wire.AllowedTools):
        return ToolChoice(
            choice.allowed_tools.mode or "auto", tuple(map(_decode_tool_name, choice.allowed_tools.tools))
        )
    return ToolChoice("required", (_decode_tool_name(choice),))


def _decode_tool_name(chosen: wire.Tool | wire.Named) -> ToolName:
    match chosen:
        case wire.FunctionTool():
            return ToolName(chosen.function.name)
        case wire.CustomTool():
            return ToolName(chosen.custom.name)
    return ToolName(chosen.name)


def _decode_options(request: wire.Request) -> Options:
    effort, budget = _decode_effort_and_budget(request)
    stops = [request.stop] if isinstance(request.stop, str) else request.stop or ()
    return Options(
        temperature=request.temperature,
        top_p=request.top_p,
        max_output_tokens=min(filter(None, (request.max_completion_tokens, request.max_tokens)), default=None),
        output_format=_decode_output_format(request),
        parallel_calls=False if request.functions else request.parallel_tool_calls,
        effort=effort,
        thinking_budget=budget,
        # Chat has no field to request the reasoning text, so it is returned whenever reasoning is requested.
        reasoning_summary="auto" if budget or effort not in (None, "none") else None,
        verbosity=request.verbosity,
        stop=tuple(dict.fromkeys(filter(None, stops))) or None,
        seed=request.seed,
        presence_penalty=request.presence_penalty or None,
        frequency_penalty=request.frequency_penalty or None,
        logit_bias=request.logit_bias or None,
        cache_key=request.prompt_cache_key,
        service_tier=request.service_tier,
        user=request.safety_identifier or request.user,
    )


def _decode_effort_and_budget(request: wire.Request) -> tuple[str | None, int | None]:
    """The reasoning effort and the thinking budget in tokens."""
    effort, thinking = (request.reasoning_effort or "").strip().lower() or None, request.thinking
    if reasoning := request.reasoning:
        asked = "none" if reasoning.enabled is False else (reasoning.effort or "").strip().lower() or effort
        if thinking or effort not in (None, asked):
            raise invalid("reasoning", "Send only one of `reasoning`, `reasoning_effort` and `thinking`.")
        budget = None if asked == "none" else reasoning.max_tokens
        return asked or ("medium" if reasoning.enabled and not budget else None), budget
    if thinking is None:
        return effort, None
    disabled = thinking.type == "disabled"
    if effort and disabled != (effort == "none"):
        raise invalid("thinking.type", "This value contradicts `reasoning_effort`. Remove one of the two.")
    if disabled:
        return "none", None
    return effort or (None if thinking.budget_tokens else "medium"), thinking.budget_tokens


def _decode_output_format(request: wire.Request) -> OutputFormat | None:
    match request.response_format:
        case wire.JsonSchemaFormat(json_schema=json_schema):
            schema = (
                None
                if json_schema.schema is None
                else to_compact_json(json_schema.schema, "response_format.json_schema.schema")
            )
            return OutputFormat(schema, json_schema.name or "output", json_schema.description, json_schema.strict)
        case wire.JsonObjectFormat():
            return OutputFormat()
    return None
