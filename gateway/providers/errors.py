"""A provider's error, recognised and told in our own words. Its body is searched, and never repeated."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

from msgspec import Struct

from gateway.core.errors import Code, GatewayError, Remedy

_REQUEST_ID = re.compile(r"[\w.:-]{1,80}", re.ASCII)
# Not 429 or an outage, whose text may advise on the same fields. llama.cpp refuses with a 500.
_REFUSING = (200, 400, 404, 415, 422, 500)
_MAX_RETRY_AFTER = 24 * 3600.0


class Rejection(Struct, frozen=True):
    """What came in place of an answer. An error inside a stream has the status that it stands for, or 200."""

    status: int
    body: bytes
    headers: Mapping[str, str] = {}


class Symptom(Struct, frozen=True):
    """It matches if the status is one of `statuses` and the body has one of `signs`; either may be left empty."""

    statuses: tuple[int, ...]
    signs: tuple[str, ...]  # In lower case.
    code: Code
    message: str  # What follows the provider's name.
    status: int | None = None
    remedy: Remedy | None = None
    param: str | None = None


def overflow(*signs: str, statuses: tuple[int, ...] = (*_REFUSING, 413)) -> Symptom:
    message = "says that the input exceeds the context window. Compact or shorten the conversation."
    return Symptom(statuses, signs, Code.CONTEXT_LENGTH_EXCEEDED, message)


def refused(message: str, *signs: str, remedy: Remedy | None = None) -> Symptom:
    """A fault of the request, which the same request would meet again."""
    return Symptom(_REFUSING, signs, Code.PROVIDER_FAILURE, message, 400, remedy)


def bad_file(message: str, *signs: str) -> Symptom:
    return refused(message, *signs, remedy=Remedy.MEND_FILES)


def no_such_model(*signs: str) -> Symptom:
    message = "has no such model. GET /models lists the names."
    return Symptom((), signs, Code.UNKNOWN_MODEL_ALIAS, message, param="model")


_FAILURE = Code.PROVIDER_FAILURE
_FILES = Remedy.MEND_FILES  # Providers word a bad or forgotten file in too many ways to list.
_BY_STATUS = (
    Symptom((401, 403), (), Code.CREDENTIAL_UNAVAILABLE, "refuses the credential. Check the key and what it may use."),
    Symptom((402,), (), _FAILURE, "wants payment: the balance is spent, or the plan lacks this feature.", 402),
    Symptom(
        (404, 405), (), _FAILURE, "has nothing at this address. Check the base URL and the model's name.", 400, _FILES
    ),
    Symptom((408, 504), (), Code.PROVIDER_TIMEOUT, "timed out. Try again."),
    overflow(statuses=(413,)),
    Symptom((429,), (), _FAILURE, "is limiting the rate of requests. Try again shortly.", 429, Remedy.WAIT),
    Symptom((502, 503, 529), (), _FAILURE, "is overloaded or down. Try again shortly.", remedy=Remedy.WAIT),
    Symptom(
        tuple(range(400, 500)), (), _FAILURE, "refused the request for a reason that we do not recognise.", 400, _FILES
    ),
    Symptom((), (), _FAILURE, "failed. Try again."),
)


def diagnose(title: str, rejection: Rejection, symptoms: Sequence[Symptom]) -> GatewayError:
    body = rejection.body.decode(errors="replace").lower()
    symptom = next(
        symptom
        for symptom in (*symptoms, *_BY_STATUS)
        if (not symptom.statuses or rejection.status in symptom.statuses)
        and (not symptom.signs or any(sign in body for sign in symptom.signs))
    )
    return GatewayError(
        symptom.code,
        f"{title} {symptom.message} ({_reference(rejection)})",
        symptom.param,
        status=symptom.status,
        retry_after=_retry_after(rejection.headers) if symptom.remedy is Remedy.WAIT else None,
        remedy=symptom.remedy,
    )


def _reference(rejection: Rejection) -> str:
    status = "in mid-stream" if rejection.status == 200 else f"HTTP {rejection.status}"
    request_id = rejection.headers.get("x-request-id") or rejection.headers.get("request-id") or ""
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
