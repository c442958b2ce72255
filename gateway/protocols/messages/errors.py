"""Errors in Anthropic's format, with the statuses and headers that make its clients retry, compact or stop."""

from gateway.core.errors import ErrorCode, GatewayError
from gateway.protocols.base import Json

_OVERLOADED = 529
_TYPE_BY_STATUS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    424: "api_error",
    429: "rate_limit_error",
    504: "timeout_error",
    _OVERLOADED: "overloaded_error",
}


def encode_error(error: GatewayError) -> tuple[int, Json]:
    """The body is also the data of a stream's `error` event. `code` and `param` are the gateway's additions."""
    status, message = error.status, error.message
    if error.code is ErrorCode.UNKNOWN_MODEL_ALIAS:
        status = 404
    elif error.code is ErrorCode.CONTEXT_LENGTH_EXCEEDED:
        message = f"prompt is too long. {message}"  # Anthropic's clients look for these words.
    elif status == 502 and error.provider_status in (503, _OVERLOADED):
        status = _OVERLOADED
    kind = _TYPE_BY_STATUS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    details = {"type": kind, "message": message, "code": error.code.value, "param": error.param}
    return status, {"type": "error", "error": details}


def error_headers(error: GatewayError) -> dict[str, str]:
    # Without this header, Claude Code repeats a request with a wrong key for minutes.
    is_final = error.status < 500 and error.status not in (408, 409, 429)
    return error.headers() | ({"x-should-retry": "false"} if is_final else {})
