"""Gemini's errors. An invalid API key gives a 400, and the retry delay of a 429 is in the body."""

import re

from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.providers.errors import ErrorPattern, ErrorResponse, bad_file, bad_request, context_overflow, match_error

DISPLAY_NAME = "Gemini"

_RETRY_DELAY = re.compile(rb'"retryDelay"\s*:\s*"([\d.]{1,20})s"')

ERROR_PATTERNS = (
    ErrorPattern(
        (400,),
        ("api_key_invalid", "api key not valid", "api key expired"),
        ErrorCode.CREDENTIAL_UNAVAILABLE,
        "rejected the API key. Check it in Google AI Studio.",
    ),
    context_overflow("exceeds the maximum number of tokens"),
    ErrorPattern(
        (404,),
        ("models/",),
        ErrorCode.UNKNOWN_MODEL_ALIAS,
        "does not have this model. Check upstream_model in the profile.",
        param="model",
    ),
    bad_request(
        "rejected the thought signature of an earlier turn. Remove the reasoning items from the history.",
        *("corrupted thought signature", "invalid thought signature", "signature is not valid", "thought_signature'"),
        recovery=Recovery.DROP_STATE,
    ),
    bad_request(
        "requires a thought signature on earlier function calls. Set the model's trait signed_calls: true.",
        "missing a thought_signature",
    ),
    bad_request(
        "is not available in this region. Run the gateway in another region, or use a proxy.",
        "location is not supported",
    ),
    bad_request(
        "rejected the thinking setting. Correct the model's reasoning_levels and its trait thinking in the profile.",
        *("thinking level", "thinking budget", "thinking is not supported", "thinking mode"),
    ),
    bad_request(
        "does not support presence_penalty or frequency_penalty on this model. Remove them.", "penalty is not enabled"
    ),
    bad_request(
        "cannot combine JSON output with tools on this model. Set the model's trait json_with_tools: false.",
        "with a response mime type",
    ),
    bad_request(
        "cannot combine these tools on this model. Remove the hosted tools or the functions.",
        "built-in tools",
        "context circulation",
    ),
    bad_request(
        "rejected the JSON Schema of a tool or of the output format. Simplify the schema.",
        "json_schema",
        "too many states",
        "function_declarations[",
    ),
    bad_file(
        "cannot read an attachment. Check that the file is not damaged and that its type is supported.",
        "unsupported mime type",
        "process input image",
        "document has no pages",
    ),
)


def map_error(response: ErrorResponse) -> GatewayError:
    if delay := _RETRY_DELAY.search(response.body):
        headers = {**response.headers, "retry-after": delay[1].decode()}
        response = ErrorResponse(response.status, response.body, headers)
    return match_error(DISPLAY_NAME, response, ERROR_PATTERNS)
