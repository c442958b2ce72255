"""The record of one request's calls to its provider, and the limit on its retries."""

from typing import Any

from msgspec import Struct

from gateway.core.errors import ErrorCode, GatewayError, Recovery

MAX_RETRIES = 24  # For one request, whatever their causes. A profile's larger `max_retries` raises it.


class Attempt(Struct, frozen=True):
    url: str
    cause: Recovery | None  # Why the call was repeated. None if it is not a retry.
    seconds: float  # Until the provider accepted or refused it.
    status: int | None  # The provider's HTTP status, if it answered.
    error: ErrorCode | None
    provider_body: bytes | None  # See `GatewayError.provider_body`.


class Attempts:
    __slots__ = ("_cause", "_retries", "bodies", "made", "max_retries")

    def __init__(self) -> None:
        self.made: list[Attempt] = []
        # What the provider may quote in an error. Cleared when the request ends.
        self.bodies: list[dict[str, Any]] = []
        self.max_retries = MAX_RETRIES
        self._retries = 0
        self._cause: Recovery | None = None

    def start_retry(self, cause: Recovery) -> bool:
        """Counts a retry, and returns True. At the limit it returns False, and the call must not be repeated."""
        if self._retries >= self.max_retries:
            return False
        self._retries += 1
        self._cause = cause
        return True

    def record(self, url: str, seconds: float, status: int | None, error: GatewayError | None) -> None:
        code, body = (error.code, error.provider_body) if error else (None, None)
        self.made.append(Attempt(url, self._cause, seconds, status, code, body))
        self._cause = None
