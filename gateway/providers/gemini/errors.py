"""Gemini's errors. An invalid API key gives a 400, and the retry delay of a 429 is in the body."""

import re

from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.providers.common_errors import COMMON_PATTERNS
from gateway.providers.errors import (
    ErrorPattern,
    ErrorResponse,
    bad_request_pattern,
    build_error_from_patterns,
    drop_attachments_pattern,
)

DISPLAY_NAME = "Gemini"

_RETRY_DELAY = re.compile(rb'"retryDelay"\s*:\s*"([\d.]{1,20})s"')
_INPUT_QUOTA = re.compile(
    rb'InputTokens\w{0,40}PerMinute(?:(?!quotaId).){0,500}?"quotaValue"\s*:\s*"([1-9]\d{0,11})"', re.DOTALL
)
_BASE64 = re.compile(rb"[\w+/=-]{200,}")
_MAX_CHARACTERS_PER_TOKEN = 5  # Gemini averages about four.
_OVER_QUOTA = ErrorPattern(
    (),
    (),
    ErrorCode.CONTEXT_LENGTH_EXCEEDED,
    "allows this account fewer input tokens per minute than this request alone has, so waiting will not help. "
    "Compact or shorten the conversation, and set the model's context_window below that limit.",
)

ERROR_PATTERNS = (
    ErrorPattern(
        (400,),
        ("api_key_invalid", "api key not valid", "api key expired"),
        ErrorCode.CREDENTIAL_UNAVAILABLE,
        "rejected the API key. Check it in Google AI Studio.",
    ),
    *COMMON_PATTERNS,
    ErrorPattern(
        (404,),
        ("models/",),
        ErrorCode.UNKNOWN_MODEL_ALIAS,
        "does not have this model. Check upstream_model in the profile.",
        param="model",
    ),
    bad_request_pattern(
        "rejected the thought signature of an earlier turn. Remove the reasoning items from the history.",
        *("corrupted thought signature", "invalid thought signature", "signature is not valid", "thought_signature'"),
        recovery=Recovery.DROP_STATE,
    ),
    bad_request_pattern(
        "requires a thought signature on earlier function calls. Set the model's trait signed_calls: true.",
        "missing a thought_signature",
    ),
    bad_request_pattern(
        "rejected the thinking setting. Correct the model's reasoning_levels and its trait thinking in the profile.",
        *("thinking level", "thinking budget", "thinking is not supported", "thinking mode"),
    ),
    bad_request_pattern(
        "does not support presence_penalty or frequency_penalty on this model. Remove them.", "penalty is not enabled"
    ),
    bad_request_pattern(
        "cannot combine JSON output with tools on this model. Set the model's trait json_with_tools: false.",
        "with a response mime type",
    ),
    bad_request_pattern(
        "cannot combine these tools on this model. Remove the hosted tools or the functions.",
        "built-in tools",
        "context circulation",
    ),
    bad_request_pattern(
        "rejected the JSON Schema of a tool or of the output format. Simplify the schema.",
        "json_schema",
        "too many states",
        "function_declarations[",
    ),
    drop_attachments_pattern(
        "cannot read an attachment. Check that the file is not damaged and that its type is supported.",
        "unsupported mime type",
        "process input image",
        "document has no pages",
    ),
)


def map_error(response: ErrorResponse) -> GatewayError:
    if response.status == 429 and _request_alone_exceeds_token_quota(response):
        return build_error_from_patterns(DISPLAY_NAME, response, [_OVER_QUOTA])
    if delay := _RETRY_DELAY.search(response.body):
        headers = {**response.headers, "retry-after": delay[1].decode()}
        response = ErrorResponse(response.status, response.body, headers)
    return build_error_from_patterns(DISPLAY_NAME, response, ERROR_PATTERNS)


def _request_alone_exceeds_token_quota(response: ErrorResponse) -> bool:
    """Gemini checks its rate limit before the context window, and reports both cases with the same 429."""
    if not (quota := _INPUT_QUOTA.search(response.body)):
        return False
    # The size of a file or a signature says little about its tokens.
    text = _BASE64.sub(b"", response.request_body).decode(errors="replace")
    return len(text) > int(quota[1]) * _MAX_CHARACTERS_PER_TOKEN
