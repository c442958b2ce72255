"""The error table, and the one exception that carries its codes to a client.

    GatewayError    anything a client is told; foreign errors are mapped into it at the boundary
    ConfigError     a setting or a profile file that stops the start

A message is built from our own words and safe parts. It never quotes a prompt, a secret or a provider's body.
"""

import math
from enum import Enum, StrEnum, auto
from typing import Any, Self


class ErrorCode(StrEnum):
    """A public error code, with its usual HTTP status and OpenAI's `type` for it."""

    status: int
    type: str
    when: str

    def __new__(cls, code: str, status: int = 0, type: str = "", when: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_, member.status, member.type, member.when = code, status, type, when
        return member

    # A failure that a retry cannot cure is a 4xx: Codex sends 30 requests on a 5xx, and one on a 400.
    # fmt: off
    INVALID_REQUEST = (
        "invalid_request", 400, "invalid_request_error",
        "The request breaks the accepted syntax. 413 for the body's size, 415 for its coding.")
    UNKNOWN_MODEL_ALIAS = (
        "unknown_model_alias", 400, "invalid_request_error",
        "No such alias. 404 on `/models/{id}`.")
    UNSUPPORTED_SEMANTIC = (
        "unsupported_semantic", 400, "invalid_request_error",
        "The field is unknown, or the route cannot keep its meaning.")
    CREDENTIAL_UNAVAILABLE = (
        "credential_unavailable", 424, "server_error",
        "The profile's credential is missing, or the provider refuses it.")
    DESTINATION_MISMATCH = (
        "destination_mismatch", 424, "server_error",
        "The address reached is not the profile's, or it answered with a redirect.")
    PROVIDER_TIMEOUT = (
        "provider_timeout", 504, "server_error",
        "The provider did not answer in time.")
    PROVIDER_PROTOCOL_ERROR = (
        "provider_protocol_error", 502, "server_error",
        "The provider's reply or stream was malformed or cut.")
    PROVIDER_FAILURE = (
        "provider_failure", 502, "server_error",
        "Any other provider error: 400 refused, 402 unpaid, 424 TLS, 429 with `Retry-After`, else 502.")
    CLIENT_DISCONNECTED = (
        "client_disconnected", 499, "invalid_request_error",
        "The client left first. Seen in logs only.")
    CONTEXT_LENGTH_EXCEEDED = (
        "context_length_exceeded", 400, "invalid_request_error",
        "The provider says that the input is too long. Clients compact on this code.")
    PREVIOUS_RESPONSE_NOT_FOUND = (
        "previous_response_not_found", 400, "invalid_request_error",
        "`previous_response_id` names no stored response.")
    INVALID_API_KEY = (
        "invalid_api_key", 401, "authentication_error",
        "The caller's gateway key is missing or wrong.")
    PERMISSION_DENIED = (
        "permission_denied", 403, "permission_error",
        "The caller may not do this.")
    RATE_LIMIT_EXCEEDED = (
        "rate_limit_exceeded", 429, "rate_limit_error",
        "The key's limit, or a full queue. Comes with `Retry-After`.")
    NOT_FOUND = (
        "not_found", 404, "invalid_request_error",
        "No such route or stored object. 405 for a wrong method.")
    INTERNAL_ERROR = (
        "internal_error", 500, "server_error",
        "A fault of the gateway's own. 503 at shutdown or with the database away; 424 if that needs mending.")
    # fmt: on


class Recovery(Enum):
    """What may cure a provider's refusal, before the client has had a byte."""

    WAIT = auto()
    NEW_TOKEN = auto()
    DROP_STATE = auto()
    REUPLOAD_FILES = auto()  # Upload them again or, failing that, go on without the earlier ones.


_TYPE_BY_STATUS = {400: "invalid_request_error", 429: "rate_limit_error"}


class GatewayError(Exception):
    def __init__(
        self,
        code: ErrorCode,
        message: str,
        param: str | None = None,
        *,
        status: int | None = None,
        retry_after: float | None = None,
        recovery: Recovery | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.param = param
        self.status = status or code.status
        self.retry_after = retry_after
        self.recovery = recovery

    def body(self) -> dict[str, Any]:
        kind = _TYPE_BY_STATUS.get(self.status, self.code.type)
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code.value}}

    def headers(self) -> dict[str, str]:
        # Codex gives up at once on a 429 that names no delay.
        if self.retry_after is None and self.status != 429:
            return {}
        return {"retry-after": str(max(1, math.ceil(self.retry_after or 0)))}


class ConfigError(Exception):
    """Its text names the setting or the line, and the cure."""


def drop_tracebacks(error: BaseException | None) -> None:
    """Frees the frames that a handled error and its causes refer to.

    The frames hold the request's body, and often the error itself. Only the garbage collector frees such a cycle.
    """
    while error is not None:
        cause = error.__cause__ or error.__context__
        error.__traceback__ = error.__cause__ = error.__context__ = None
        error = cause


def invalid(param: str | None, message: str) -> GatewayError:
    return GatewayError(ErrorCode.INVALID_REQUEST, _about(param, message), param)


def unsupported(param: str | None, message: str) -> GatewayError:
    return GatewayError(ErrorCode.UNSUPPORTED_SEMANTIC, _about(param, message), param)


def protocol_error(what: str) -> GatewayError:
    return GatewayError(ErrorCode.PROVIDER_PROTOCOL_ERROR, f"The provider's reply is broken: {what}. Try again.")


def client_disconnected() -> GatewayError:
    return GatewayError(ErrorCode.CLIENT_DISCONNECTED, "The client left before the reply was whole.")


def internal_error() -> GatewayError:
    return GatewayError(ErrorCode.INTERNAL_ERROR, "The gateway failed. Its log has the trace under this x-request-id.")


def _about(param: str | None, message: str) -> str:
    # Most clients show the message alone, so it repeats the path.
    return f"{param}: {message}" if param else message
