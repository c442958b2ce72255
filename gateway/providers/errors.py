"""Maps a provider's error to a `GatewayError`. The provider's body is searched, but never quoted."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import ErrorCode, GatewayError, Recovery

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_REQUEST_ID = re.compile(r"[\w.:-]{1,80}", re.ASCII)
# 429 and outages are excluded, because their text may mention the same fields. llama.cpp rejects requests with a 500.
BAD_REQUEST_STATUSES = (200, 400, 404, 415, 422, 500)
MAX_RETRY_AFTER = 24 * 3600.0

OVERFLOW_MESSAGE = "says that the input exceeds the context window. Compact or shorten the conversation."
WEB_PAGE_MESSAGE = (
    "did not answer: a web page (HTML) came instead, probably from a proxy or a firewall. "
    "Check the base URL and the proxy settings."
)


class ErrorResponse(Struct, frozen=True):
    """A provider's error reply. For an error inside a stream, `status` is the equivalent HTTP status, or 200."""

    status: int
    body: bytes
    headers: Mapping[str, str] = {}
    request_body: bytes = b""


class ErrorPattern(Struct, frozen=True):
    """Matches if the status is in `statuses` and the body contains one of `substrings`. An empty tuple matches all."""

    statuses: tuple[int, ...]
    substrings: tuple[str, ...]  # In lower case.
    code: ErrorCode
    message: str  # What follows the provider's name.
    status: int | None = None
    recovery: Recovery | None = None
    param: str | None = None
    cause_unclear: bool = False  # The same error has several possible causes.
    regex: re.Pattern[str] | None = None  # The body, in lower case, must also match this,
    unless: re.Pattern[str] | None = None  # and must not match this.

    def matches(self, status: int, body: str) -> bool:
        return bool(
            (not self.statuses or status in self.statuses)
            and (not self.substrings or any(substring in body for substring in self.substrings))
            and (not self.regex or self.regex.search(body))
            and not (self.unless and self.unless.search(body))
        )


def context_overflow_pattern(
    *substrings: str, statuses: tuple[int, ...] = (*BAD_REQUEST_STATUSES, 413)
) -> ErrorPattern:
    return ErrorPattern(statuses, substrings, ErrorCode.CONTEXT_LENGTH_EXCEEDED, OVERFLOW_MESSAGE)


def bad_request_pattern(message: str, *substrings: str, recovery: Recovery | None = None) -> ErrorPattern:
    """An error in the request itself, so sending the same request again would not help."""
    return ErrorPattern(BAD_REQUEST_STATUSES, substrings, ErrorCode.PROVIDER_FAILURE, message, 400, recovery)


def mark_cause_unclear(pattern: ErrorPattern) -> ErrorPattern:
    return replace(pattern, cause_unclear=True)


def drop_attachments_pattern(message: str, *substrings: str) -> ErrorPattern:
    return bad_request_pattern(message, *substrings, recovery=Recovery.DROP_ATTACHMENTS)


def unknown_model_pattern(*substrings: str, advice: str = "Check upstream_model in the profile.") -> ErrorPattern:
    message = f"does not have this model. {advice}"
    return ErrorPattern((), substrings, ErrorCode.UNKNOWN_MODEL_ALIAS, message, param="model")


_FAILURE = ErrorCode.PROVIDER_FAILURE
_DROP_ATTACHMENTS = Recovery.DROP_ATTACHMENTS  # Providers report a bad or expired file in too many ways to list.
_WEB_PAGE = ErrorPattern(
    (403, 407, 451, 511), (), _FAILURE, WEB_PAGE_MESSAGE, 424, regex=re.compile(r"\A[\s\ufeff]*<(?!\?xml)")
)
_BY_STATUS = (
    ErrorPattern(
        (401, 403),
        (),
        ErrorCode.CREDENTIAL_UNAVAILABLE,
        "rejected the credential. Check the API key and its permissions.",
    ),
    ErrorPattern(
        (402,),
        (),
        _FAILURE,
        "requires payment. Check the account's balance, and that its plan includes this feature.",
        402,
    ),
    ErrorPattern(
        (404, 405),
        (),
        _FAILURE,
        "did not find this endpoint or model. Check the base URL and the model name.",
        400,
        _DROP_ATTACHMENTS,
    ),
    ErrorPattern((408, 504), (), ErrorCode.PROVIDER_TIMEOUT, "timed out. Try again."),
    context_overflow_pattern(statuses=(413,)),
    ErrorPattern((429,), (), _FAILURE, "is limiting the rate of requests. Try again shortly.", 429, Recovery.WAIT),
    ErrorPattern((502, 503, 529), (), _FAILURE, "is overloaded or down. Try again shortly.", recovery=Recovery.WAIT),
    ErrorPattern(
        tuple(range(400, 500)),
        (),
        _FAILURE,
        "rejected the request with an error that the gateway does not recognise. Check the request's parameters.",
        400,
        _DROP_ATTACHMENTS,
        cause_unclear=True,
    ),
    ErrorPattern((), (), _FAILURE, "failed with an internal error. Try again."),
)


class _ErrorDetails(Struct):
    code: int | str | None = None
    status_code: int | None = None


class _ErrorFrame(Struct):
    error: _ErrorDetails


def parse_stream_error(frame: bytes) -> ErrorResponse:
    """An error that arrived in a reply with status 200. Some servers put the real HTTP status in the error."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        details = msgspec.json.decode(frame, type=_ErrorFrame).error
        if re.fullmatch(r"[45][0-9][0-9]", code := str(details.status_code or details.code)):
            return ErrorResponse(int(code), frame)
    return ErrorResponse(200, frame)


def find_pattern(response: ErrorResponse, error_patterns: Sequence[ErrorPattern]) -> ErrorPattern | None:
    # A server may write every letter outside ASCII as an escape.
    body = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), response.body.decode(errors="replace")).lower()
    return next((pattern for pattern in error_patterns if pattern.matches(response.status, body)), None)


def build_error_from_patterns(
    provider_name: str, response: ErrorResponse, error_patterns: Sequence[ErrorPattern]
) -> GatewayError:
    pattern = find_pattern(response, (_WEB_PAGE, *error_patterns, *_BY_STATUS))
    assert pattern, "the last pattern matches every error"
    error = GatewayError(
        pattern.code,
        f"{provider_name} {pattern.message} ({_format_status_and_request_id(response)})",
        pattern.param,
        status=pattern.status,
        retry_after=_parse_retry_after(response.headers) if pattern.recovery is Recovery.WAIT else None,
        recovery=pattern.recovery,
    )
    error.provider_body = response.body
    error.cause_unclear = pattern.cause_unclear
    return error


def _format_status_and_request_id(response: ErrorResponse) -> str:
    status = "in mid-stream" if response.status == 200 else f"HTTP {response.status}"
    request_id = response.headers.get("x-request-id") or response.headers.get("request-id") or ""
    return f"{status}, request id {request_id}" if _REQUEST_ID.fullmatch(request_id) else status


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    for name, parse in (
        ("retry-after-ms", lambda value: float(value) / 1000),
        ("retry-after", float),
        ("retry-after", lambda value: parsedate_to_datetime(value).timestamp() - time.time()),
    ):
        with suppress(KeyError, ValueError, OverflowError):
            return min(max(0.0, float(parse(headers[name]))), MAX_RETRY_AFTER)
    return None
