"""These servers share no error codes, and not even one shape of error, so each is known by a part of its text."""

import re
from contextlib import suppress

import msgspec

from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.providers.errors import (
    ErrorPattern,
    ErrorResponse,
    bad_file,
    bad_request,
    context_overflow,
    match_error,
    no_such_model,
)

_FAILURE = ErrorCode.PROVIDER_FAILURE
_DELAY = re.compile(rb"try again in (?:(\d{1,3})m)?(\d{1,5}(?:\.\d{1,9})?)(m?s)")

ERROR_PATTERNS = (
    # First, because this error quotes the model's output, in which any of the signs below may stand.
    ErrorPattern(
        (), ("failed_generation",), _FAILURE, "says that the model wrote a malformed call or JSON. Try again."
    ),
    ErrorPattern(
        (), ("insufficient_quota",), _FAILURE, "says that the account's quota is spent. Check its billing.", 402
    ),
    context_overflow(
        "context_length_exceeded",
        "maximum context length",
        "exceeds the context window",
        "exceeds the available context size",
        "prompt too long",
        "prompt is too long",
        "reduce the length of the messages",
    ),
    ErrorPattern((200,), ("rate_limit_exceeded",), _FAILURE, "is limiting the rate of requests.", 429, Recovery.WAIT),
    no_such_model("model_not_found", "invalid_model", "is not a valid model", "model not exist", "try pulling it"),
    bad_request(
        "refuses the reasoning that it once gave.",
        "invalid_encrypted_content",
        "required following item",
        "items are not persisted",
        "array with maximum length 0",
        "invalid `signature`",
        "blocks in the latest assistant message cannot be modified",
        "corrupted thought signature",
        "invalid thought signature",
        recovery=Recovery.DROP_STATE,
    ),
    bad_request(
        "takes no past reasoning. Set the trait replay_reasoning: false.",
        "property 'reasoning",
        recovery=Recovery.DROP_STATE,
    ),
    bad_request("wants its thought signatures back. Set provider_kind: gemini.", "missing a thought_signature"),
    bad_request(
        "gives summaries only to a verified organisation. Set the trait summaries: false.", "must be verified to gen"
    ),
    ErrorPattern((403,), ("flagged",), _FAILURE, "refuses the prompt under its usage policy.", 400),
    bad_request("wants reasoning with each past call. Set dialect: deepseek.", "must be passed back to the api"),
    bad_request(
        "wants its signed reasoning back, and the history has none.", "expected `thinking` or `redacted_thinking`"
    ),
    bad_request("cannot force a call while it reasons. Set dialect: deepseek.", "thinking mode does not support"),
    bad_request("wants Mistral's call ids. Set the trait call_ids: nine.", "with a length of 9"),
    bad_request(
        "refuses the order of roles. Set the trait role_order: alternating.", "after role 'tool'", "must alternate"
    ),
    bad_request("wants max_completion_tokens. Set dialect: openai.", "use 'max_completion_tokens'"),
    bad_request(
        "serves this model or its tools only on Responses. Set provider_kind: openai_responses.",
        "function tools with reasoning_effort",
        "only supported in v1/responses",
    ),
    bad_request(
        "was started without tool calling. Give vLLM --enable-auto-tool-choice and --tool-call-parser, "
        "or llama.cpp --jinja.",
        "--enable-auto-tool-choice",
        "--jinja",
    ),
    bad_request("says that this model cannot call functions. Choose another.", "does not support tools"),
    bad_file(
        "says that this model cannot take the attachment. Mark its kind as unsupported in the model's capabilities.",
        "unknown variant `image_url`",
        "unknown variant `file`",
        "input is not supported",
        "not a multimodal model",
        "support image input",
    ),
    bad_file("cannot read or fetch an attachment.", "invalid_image", "image_parse_error", "failed_to_download_image"),
    # llama.cpp reports these as a 500, though the same request would fail again.
    bad_request("cannot parse a call's arguments.", "failed to parse tool call arguments"),
    bad_request("has a chat template that refuses this history.", "must be at the beginning", "jinja exception"),
    bad_request(
        "refuses a JSON Schema. A strict one must require every property and allow no others.", "invalid schema"
    ),
    bad_request("refuses the prompt under its usage policy.", "invalid_prompt", "content_policy", "policy_violation"),
    bad_request(
        "refuses a parameter or its value. Check the profile's dialect, traits and reasoning_levels.",
        "unsupported_parameter",
        "unsupported_value",
        "unknown_parameter",
        "extra inputs are not permitted",
    ),
)


class _Details(msgspec.Struct):
    code: int | str | None = None
    status_code: int | None = None


class _Error(msgspec.Struct):
    error: _Details


def map_error(title: str, response: ErrorResponse) -> GatewayError:
    error = match_error(title, response, ERROR_PATTERNS)
    if error.status == 429 and error.retry_after is None and (delay := _DELAY.search(response.body)):
        error.retry_after = 60 * int(delay[1] or 0) + float(delay[2]) / (1000 if delay[3] == b"ms" else 1)
    return error


def map_stream_error(title: str, frame: bytes) -> GatewayError:
    """An error under a 200. Some servers say which status it stands for."""
    status = 200
    with suppress(msgspec.DecodeError):
        details = msgspec.json.decode(frame, type=_Error).error
        if isinstance(code := details.status_code or details.code, int) and 400 <= code < 600:
            status = code
    return map_error(title, ErrorResponse(status, frame))
