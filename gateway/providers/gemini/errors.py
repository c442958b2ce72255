"""Gemini's errors. A bad key is a 400, and the delay of a 429 is in the body."""

import re

from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.providers.errors import ErrorPattern, ErrorResponse, bad_file, bad_request, context_overflow, match_error

DISPLAY_NAME = "Gemini"

_DELAY = re.compile(rb'"retryDelay"\s*:\s*"([\d.]{1,20})s"')

ERROR_PATTERNS = (
    ErrorPattern(
        (400,),
        ("api_key_invalid", "api key not valid", "api key expired"),
        ErrorCode.CREDENTIAL_UNAVAILABLE,
        "refuses the API key. Check it in Google AI Studio.",
    ),
    context_overflow("exceeds the maximum number of tokens"),
    ErrorPattern(
        (404,), ("models/",), ErrorCode.UNKNOWN_MODEL_ALIAS, "has no such model. Check upstream_model.", param="model"
    ),
    bad_request(
        "refuses the thought signature of an earlier turn.",
        *("corrupted thought signature", "invalid thought signature", "signature is not valid", "thought_signature'"),
        recovery=Recovery.DROP_STATE,
    ),
    bad_request(
        "wants a signature on past calls. Set the model's trait signed_calls: true.", "missing a thought_signature"
    ),
    bad_request("does not serve this region. Run the gateway elsewhere, or use a proxy.", "location is not supported"),
    bad_request(
        "refuses the thinking setting. Correct the model's reasoning_levels and its trait thinking.",
        *("thinking level", "thinking budget", "thinking is not supported", "thinking mode"),
    ),
    bad_request("says that the model takes no penalties. Leave them out.", "penalty is not enabled"),
    bad_request(
        "cannot enforce JSON beside tools here. Set the trait json_with_tools: false.", "with a response mime type"
    ),
    bad_request("cannot combine these tools on this model.", "built-in tools", "context circulation"),
    bad_request("refuses a JSON Schema. Simplify it.", "json_schema", "too many states", "function_declarations["),
    bad_file("cannot read an attachment.", "unsupported mime type", "process input image", "document has no pages"),
)


def map_error(response: ErrorResponse) -> GatewayError:
    if delay := _DELAY.search(response.body):
        headers = {**response.headers, "retry-after": delay[1].decode()}
        response = ErrorResponse(response.status, response.body, headers)
    return match_error(DISPLAY_NAME, response, ERROR_PATTERNS)
