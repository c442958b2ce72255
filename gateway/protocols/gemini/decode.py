"""Decodes the bodies of `:generateContent`, `:streamGenerateContent` and `:countTokens` into a `Turn`."""

from collections.abc import Iterator

from msgspec import Struct

from gateway.core import rules
from gateway.core.errors import invalid, unsupported
from gateway.core.turn import Options, OutputFormat, Turn, UnsupportedField
from gateway.protocols.base import InboundRequest
from gateway.protocols.gemini import schema, wire
from gateway.protocols.gemini.decode_contents import ContentDecoder
from gateway.protocols.gemini.decode_tools import CHOICE_PATH, decode_tools
from gateway.protocols.gemini.paths import with_paths
from gateway.protocols.gemini.rules import SAFETY_SETTINGS
from gateway.protocols.gemini.writer import GeminiWriter
from gateway.protocols.lenient import LenientDecoder
from gateway.protocols.refusals import NO_LOGPROBS

REQUEST = LenientDecoder(wire.Request)
COUNT_REQUEST = LenientDecoder(wire.CountRequest)

_PATHS = {
    "messages": "contents",
    "choice": CHOICE_PATH,
    "service_tier": "serviceTier",
    "temperature": "generationConfig.temperature",
    "top_p": "generationConfig.topP",
    "top_k": "generationConfig.topK",
    "max_output_tokens": "generationConfig.maxOutputTokens",
    "stop": "generationConfig.stopSequences",
    "seed": "generationConfig.seed",
    "presence_penalty": "generationConfig.presencePenalty",
    "frequency_penalty": "generationConfig.frequencyPenalty",
    "output_format": "generationConfig.responseMimeType",
    "effort": "generationConfig.thinkingConfig",
    "thinking_budget": "generationConfig.thinkingConfig.thinkingBudget",
    "reasoning_summary": "generationConfig.thinkingConfig.includeThoughts",
}
_SERVICE_TIERS = {"standard": "default", "unspecified": None, "": None}
_FILTER_OFF = ("OFF", "BLOCK_NONE")
_NO_THRESHOLD = ("", "HARM_BLOCK_THRESHOLD_UNSPECIFIED")


class DecodedGemini(Struct, frozen=True):
    turn: Turn
    stream: bool
    as_array: bool = False  # `:streamGenerateContent` without `alt=sse`, which answers with a JSON array.

    def writer(self, alias: str, omitted: frozenset[str] = frozenset()) -> GeminiWriter:
        include_thoughts = self.turn.options.reasoning_summary is not None
        return GeminiWriter(alias, include_thoughts=include_thoughts, as_array=self.as_array)


def decode_generate(request: InboundRequest) -> DecodedGemini:
    return DecodedGemini(
        _build_turn(request.params["model"], *REQUEST.decode(request.body, request.ignored_fields)), False
    )


def decode_stream(request: InboundRequest) -> DecodedGemini:
    is_sse = b"alt=sse" in request.query.lower().split(b"&")
    return DecodedGemini(decode_generate(request).turn, is_sse, as_array=not is_sse)


def decode_count_tokens(request: InboundRequest) -> Turn:
    body, unsupported_fields = COUNT_REQUEST.decode(request.body, request.ignored_fields)
    whole = body.generate_content_request
    if whole and body.contents:
        raise invalid("contents", "Send either contents or generateContentRequest, not both.")
    root = "generateContentRequest." if whole else ""
    # Gemini CLI counts single messages, such as a function's response without its call.
    counted = whole or wire.Request(contents=body.contents or [])
    return _build_turn(request.params["model"], counted, unsupported_fields, root, is_whole_history=False)


def _build_turn(
    model: str,
    request: wire.Request,
    unsupported_fields: list[UnsupportedField],
    root: str = "",
    *,
    is_whole_history: bool = True,
) -> Turn:
    """`root` is the start of every path."""
    if not request.contents:
        raise invalid(f"{root}contents", "Send at least one content.")
    config = request.generation_config or wire.GenerationConfig()
    tools, choice = decode_tools(request, root, unsupported_fields)
    contents = ContentDecoder(unsupported_fields, is_whole_history=is_whole_history)
    messages = contents.decode_system_instruction(request.system_instruction, f"{root}systemInstruction")
    messages += contents.decode(request.contents, f"{root}contents")
    unsupported_fields += _find_unsupported_fields(request, root)
    unsupported_fields += _find_unsupported_options(config, f"{root}generationConfig")
    return Turn(
        model=model,
        messages=messages,
        tools=tools,
        choice=choice,
        options=_decode_options(config, request.service_tier, f"{root}generationConfig"),
        unsupported_fields=unsupported_fields,
        paths={name: root + path for name, path in _PATHS.items()} if root else _PATHS,
    )


def _find_unsupported_fields(request: wire.Request, root: str) -> Iterator[UnsupportedField]:
    if request.cached_content:
        yield UnsupportedField(f"{root}cachedContent", "Cached content is stored at Google. Send the content itself.")
    if request.continuation_token:
        yield UnsupportedField(
            f"{root}continuationToken", "The gateway gives no continuation tokens. Remove this field."
        )
    if request.labels:
        yield UnsupportedField(f"{root}labels", rules.CLIENT_METADATA)
    for setting, path in with_paths(request.safety_settings, f"{root}safetySettings"):
        threshold = setting.threshold.strip().upper()
        if threshold in _FILTER_OFF:
            yield UnsupportedField(path, SAFETY_SETTINGS)
        elif threshold not in _NO_THRESHOLD:
            reason = "The gateway cannot apply this filter, and ignoring it would be unsafe. Remove the setting."
            yield UnsupportedField(f"{path}.threshold", reason)


def _find_unsupported_options(config: wire.GenerationConfig, path: str) -> Iterator[UnsupportedField]:
    if (config.candidate_count or 1) > 1:
        reason = "Only one candidate is supported. Send a separate request for each."
        yield UnsupportedField(f"{path}.candidateCount", reason)
    if config.response_logprobs or config.logprobs:
        yield UnsupportedField(f"{path}.{'responseLogprobs' if config.response_logprobs else 'logprobs'}", NO_LOGPROBS)
    if {*map(str.upper, config.response_modalities or ())} - {"TEXT", "IMAGE", "MODALITY_UNSPECIFIED"}:
        yield UnsupportedField(f"{path}.responseModalities", "Only TEXT and IMAGE are supported.")
    if config.speech_config:
        yield UnsupportedField(f"{path}.speechConfig", "Audio output is not supported. Ask for text only.")
    if config.response_format:
        yield UnsupportedField(f"{path}.responseFormat", "Use responseMimeType and responseJsonSchema instead.")
    if config.media_resolution:
        yield UnsupportedField(f"{path}.mediaResolution", rules.MEDIA_DETAIL)


def _decode_options(config: wire.GenerationConfig, service_tier: str | None, path: str) -> Options:
    thinking = config.thinking_config or wire.ThinkingConfig()
    effort, budget = _decode_effort_and_budget(thinking, f"{path}.thinkingConfig")
    tier = (service_tier or "").strip().lower().removeprefix("service_tier_")
    return Options(
        temperature=config.temperature,
        top_p=config.top_p,
        top_k=int(config.top_k) if config.top_k else None,
        max_output_tokens=config.max_output_tokens,
        output_format=_decode_output_format(config, path),
        effort=effort,
        thinking_budget=budget,
        reasoning_summary="auto" if thinking.include_thoughts else None,
        stop=tuple(dict.fromkeys(filter(None, config.stop_sequences or ()))) or None,
        seed=config.seed,
        presence_penalty=config.presence_penalty or None,
        frequency_penalty=config.frequency_penalty or None,
        service_tier=_SERVICE_TIERS.get(tier, tier),
    )


def _decode_effort_and_budget(thinking: wire.ThinkingConfig, path: str) -> tuple[str | None, int | None]:
    """The reasoning effort and the thinking budget in tokens. A budget of -1 leaves the choice to the model."""
    level, budget = (thinking.thinking_level or "").strip().lower(), thinking.thinking_budget
    if level in ("", "thinking_level_unspecified"):
        return ("none", None) if budget == 0 else (None, None if budget == -1 else budget)
    if budget not in (None, -1):
        raise invalid(f"{path}.thinkingBudget", "Send either thinkingBudget or thinkingLevel, not both.")
    return level, None


def _decode_output_format(config: wire.GenerationConfig, path: str) -> OutputFormat | None:
    mime_type = (config.response_mime_type or "").strip().lower()
    if mime_type not in ("", "text/plain", "application/json"):
        raise unsupported(f"{path}.responseMimeType", "Only text/plain and application/json are supported.")
    if config.response_schema and config.response_json_schema:
        raise invalid(f"{path}.responseSchema", "Send either responseSchema or responseJsonSchema, not both.")
    if config.response_json_schema:
        encoded = schema.normalize_json_schema(config.response_json_schema, f"{path}.responseJsonSchema")
    elif config.response_schema:
        encoded = schema.openapi_to_json_schema(config.response_schema, f"{path}.responseSchema")
    else:
        return OutputFormat() if mime_type == "application/json" else None
    if mime_type == "text/plain":
        raise invalid(f"{path}.responseMimeType", "A response schema needs application/json.")
    return OutputFormat(encoded, strict=True)  # Google enforces the schema, so its clients rely on it.
