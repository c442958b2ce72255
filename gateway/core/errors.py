"""The error table, and the one exception that carries its codes to a client.

    GatewayError    every error that a client receives; errors of libraries and providers are converted to it
    ConfigError     a wrong setting or profile file, which stops the gateway from starting

A message contains only the gateway's own text and values known to be safe.
It never quotes a prompt, a secret or a provider's body.
"""

import math
from enum import StrEnum, auto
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

    # A failure that a retry cannot fix is a 4xx: Codex sends 30 requests on a 5xx, and one on a 400.
    # fmt: off
    INVALID_REQUEST = (
        "invalid_request", 400, "invalid_request_error",
        "The request is not valid. 413 if the body is too large, 415 if its `Content-Encoding` is not supported.")
    UNKNOWN_MODEL_ALIAS = (
        "unknown_model_alias", 400, "invalid_request_error",
        "No model has this alias. 404 on `/models/{id}`.")
    UNSUPPORTED_SEMANTIC = (
        "unsupported_semantic", 400, "invalid_request_error",
        "The field is unknown, or the route does not support it.")
    CREDENTIAL_UNAVAILABLE = (
        "credential_unavailable", 424, "server_error",
        "The profile's credential is missing, or the provider rejects it.")
    DESTINATION_MISMATCH = (
        "destination_mismatch", 424, "server_error",
        "The profile does not allow the provider's address, or the provider answered with a redirect.")
    PROVIDER_TIMEOUT = (
        "provider_timeout", 504, "server_error",
        "The provider did not answer in time.")
    PROVIDER_PROTOCOL_ERROR = (
        "provider_protocol_error", 502, "server_error",
        "The provider's reply or stream was malformed or incomplete.")
    PROVIDER_FAILURE = (
        "provider_failure", 502, "server_error",
        "Any other provider error: 400 if rejected, 402 if unpaid, 424 for TLS, 429 with `Retry-After`, else 502.")
    CLIENT_DISCONNECTED = (
        "client_disconnected", 499, "invalid_request_error",
        "The client disconnected before the reply ended. It appears only in logs.")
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
        "The caller does not have permission for this request.")
    RATE_LIMIT_EXCEEDED = (
        "rate_limit_exceeded", 429, "rate_limit_error",
        "The key has reached a limit, or the queue is full. Comes with `Retry-After`.")
    NOT_FOUND = (
        "not_found", 404, "invalid_request_error",
        "No such endpoint or stored object. 405 for a wrong method.")
    INTERNAL_ERROR = (
        "internal_error", 500, "server_error",
        "The gateway failed. 503 at shutdown or if the database is unavailable; 424 if the database needs repair.")
    # fmt: on


class Recovery(StrEnum):
    """Why a failed call to a provider is repeated, in the order in which these are tried.

    Most calls are repeated before the client has received a byte. `ASK_AGAIN` may come later, and so may the retries
    of any call that starts during a reply, such as the continuation of a paused answer (`handlers/stream.py`).
    `Attempts` limits the retries of all kinds together.
    """

    # The handler sends the same request again (`transport/retry.py`).
    RECONNECT = auto()  # Once, if the provider had closed a connection while it was idle.
    NEW_TOKEN = auto()  # Once, after a 401, if the credential can be renewed.
    REUPLOAD_FILES = auto()  # Once, if the provider may have deleted a file that we uploaded earlier.
    WAIT = auto()  # Up to `max_retries` times: no connection, 429, 502, 503 or 529.
    # The pipeline builds a new plan without the rejected part of the history (`routing/rejected_parts.py`).
    DROP_STATE = auto()
    # Once, while GigaChat has accepted no history with calls (`routing/tool_history_formats.py`).
    OTHER_CALL_FORM = auto()
    DROP_ATTACHMENTS = auto()  # An attachment may be the cause, so the request continues without earlier ones.
    # A stage shortens or divides a history that exceeds the context window (`pipeline/stages/`).
    SHORTEN_HISTORY = auto()
    # A stage tells the model that its reply was unusable (`pipeline/stages/ask_again.py`). The stream continues.
    ASK_AGAIN = auto()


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
        self.provider_status: int | None = None  # The HTTP status of the provider's reply, if that is the cause.
        self.cause_unclear = False  # The provider rejected the request, and did not say clearly why.
        self.refused: str | None = None  # The caller's name for a model, tool or path. Only the usage log keeps it.
        self.provider_body: bytes | None = None  # Only for the operator. It may quote a prompt or a credential.

    def with_refused_name(self, refused: str) -> Self:
        self.refused = refused
        return self

    def with_message(self, message: str) -> "GatewayError":
        """A copy, because several requests may share one error."""
        error = GatewayError(self.code, message)
        vars(error).update(vars(self), message=message)
        return error

    def body(self) -> dict[str, Any]:
        kind = _TYPE_BY_STATUS.get(self.status, self.code.type)
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code.value}}

    def headers(self) -> dict[str, str]:
        # Codex gives up at once on a 429 that names no delay.
        if self.retry_after is None and self.status != 429:
            return {}
        return {"retry-after": str(max(1, math.ceil(self.retry_after or 0)))}


class ConfigError(Exception):
    """A configuration error. Its text names the setting or the line, and says how to fix it."""


def drop_tracebacks(error: BaseException | None) -> None:
    """Frees the frames that a handled error and its causes refer to.

    The frames hold the request's body, and often the error itself. Only the garbage collector frees such a cycle.
    """
    while error is not None:
        cause = error.__cause__ or error.__context__
        error.__traceback__ = error.__cause__ = error.__context__ = None
        error = cause


def invalid(param: str | None, message: str) -> GatewayError:
    return GatewayError(ErrorCode.INVALID_REQUEST, _prefix_with_path(param, message), param)


def unsupported(param: str | None, message: str) -> GatewayError:
    return GatewayError(ErrorCode.UNSUPPORTED_SEMANTIC, _prefix_with_path(param, message), param)


def protocol_error(what: str) -> GatewayError:
    return GatewayError(ErrorCode.PROVIDER_PROTOCOL_ERROR, f"The provider's reply is broken: {what}. Try again.")


def recovery_forbidden_error(rule_id: str, cause: str) -> GatewayError:
    message = (
        f"{cause} This alias has on_loss: reject, so the request was refused (rule {rule_id}). "
        "Set on_loss: adjust, or choose another model."
    )
    return GatewayError(ErrorCode.PROVIDER_FAILURE, message, status=400)


def client_disconnected_error() -> GatewayError:
    return GatewayError(ErrorCode.CLIENT_DISCONNECTED, "The client disconnected before the reply was complete.")


def internal_error() -> GatewayError:
    return GatewayError(
        ErrorCode.INTERNAL_ERROR,
        "Internal gateway error. To find the traceback, search the gateway's log for this x-request-id.",
    )


def _prefix_with_path(param: str | None, message: str) -> str:
    # Most clients show only the message, so it repeats the path.
    return f"{param}: {message}" if param else message
