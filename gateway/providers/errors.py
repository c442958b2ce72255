"""A provider's error, recognised and told in our own words. Its body is searched, and never repeated."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

from msgspec import Struct

from gateway.core.errors import ErrorCode, GatewayError, Recovery

_REQUEST_ID = re.compile(r"[\w.:-]{1,80}", re.ASCII)
# Not 429 or an outage, whose text may advise on the same fields. llama.cpp refuses with a 500.
_REFUSING = (200, 400, 404, 415, 422, 500)
_MAX_RETRY_AFTER = 24 * 3600.0


class ErrorResponse(Struct, frozen=True):
    """What came in place of an answer. An error inside a stream has the status that it stands for, or 200."""

    status: int
    body: bytes
    headers: Mapping[str, str] = {}


class ErrorPattern(Struct, frozen=True):
    """It matches if the status is one of `statuses` and the body has one of `signs`; either may be left empty."""

    statuses: tuple[int, ...]
    substrings: tuple[str, ...]  # In lower case.
    code: ErrorCode
    message: str  # What follows the provider's name.
    status: int | None = None
    recovery: Recovery | None = None
    param: str | None = None


def context_overflow(*signs: str, statuses: tuple[int, ...] = (*_REFUSING, 413)) -> ErrorPattern:
    message = "says that the input exceeds the context window. Compact or shorten the conversation."
    return ErrorPattern(statuses, signs, ErrorCode.CONTEXT_LENGTH_EXCEEDED, message)


def bad_request(message: str, *signs: str, recovery: Recovery | None = None) -> ErrorPattern:
    """A fault of the request, which the same request would meet again."""
    return ErrorPattern(_REFUSING, signs, ErrorCode.PROVIDER_FAILURE, message, 400, recovery)


def bad_file(message: str, *signs: str) -> ErrorPattern:
    return bad_request(message, *signs, recovery=Recovery.REUPLOAD_FILES)


def no_such_model(*signs: str) -> ErrorPattern:
    message = "has no such model. GET /models lists the names."
    return ErrorPattern((), signs, ErrorCode.UNKNOWN_MODEL_ALIAS, message, param="model")


_FAILURE = ErrorCode.PROVIDER_FAILURE
_FILES = Recovery.REUPLOAD_FILES  # Providers word a bad or forgotten file in too many ways to list.
_BY_STATUS = (
    ErrorPattern(
        (401, 403), (), ErrorCode.CREDENTIAL_UNAVAILABLE, "refuses the credential. Check the key and what it may use."
    ),
    ErrorPattern((402,), (), _FAILURE, "wants payment: the balance is spent, or the plan lacks this feature.", 402),
    ErrorPattern(
        (404, 405), (), _FAILURE, "has nothing at this address. Check the base URL and the model's name.", 400, _FILES
    ),
    ErrorPattern((408, 504), (), ErrorCode.PROVIDER_TIMEOUT, "timed out. Try again."),
    context_overflow(statuses=(413,)),
    ErrorPattern((429,), (), _FAILURE, "is limiting the rate of requests. Try again shortly.", 429, Recovery.WAIT),
    ErrorPattern((502, 503, 529), (), _FAILURE, "is overloaded or down. Try again shortly.", recovery=Recovery.WAIT),
    ErrorPattern(
        tuple(range(400, 500)), (), _FAILURE, "refused the request for a reason that we do not recognise.", 400, _FILES
    ),
    ErrorPattern((), (), _FAILURE, "failed. Try again."),
)


def match_error(title: str, response: ErrorResponse, error_patterns: Sequence[ErrorPattern]) -> GatewayError:
    body = response.body.decode(errors="replace").lower()
    symptom = next(
        symptom
        for symptom in (*error_patterns, *_BY_STATUS)
        if (not symptom.statuses or response.status in symptom.statuses)
        and (not symptom.substrings or any(sign in body for sign in symptom.substrings))
    )
    return GatewayError(
        symptom.code,
        f"{title} {symptom.message} ({_reference(response)})",
        symptom.param,
        status=symptom.status,
        retry_after=_retry_after(response.headers) if symptom.recovery is Recovery.WAIT else None,
        recovery=symptom.recovery,
    )


def _reference(response: ErrorResponse) -> str:
    status = "in mid-stream" if response.status == 200 else f"HTTP {response.status}"
    request_id = response.headers.get("x-request-id") or response.headers.get("request-id") or ""
    return f"{status}, request id {request_id}" if _REQUEST_ID.fullmatch(request_id) else status


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, parse in (
        ("retry-after-ms", lambda value: float(value) / 1000),
        ("retry-after", float),
        ("retry-after", lambda value: parsedate_to_datetime(value).timestamp() - time.time()),
    ):
        with suppress(KeyError, ValueError, OverflowError):
            return min(max(0.0, float(parse(headers[name]))), _MAX_RETRY_AFTER)
    return None
