"""Errors in Google's format. The gateway's own code and the field's path are in `details`."""

from gateway.core.errors import ErrorCode, GatewayError
from gateway.protocols.base import Json

_STATUS_NAMES = {
    401: "UNAUTHENTICATED",
    402: "FAILED_PRECONDITION",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    405: "UNIMPLEMENTED",
    409: "ABORTED",
    424: "FAILED_PRECONDITION",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    500: "INTERNAL",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_TYPE_URL = "type.googleapis.com/google.rpc."


def encode_error(error: GatewayError) -> tuple[int, Json]:
    status = 404 if error.code is ErrorCode.UNKNOWN_MODEL_ALIAS else error.status
    info: Json = {"@type": f"{_TYPE_URL}ErrorInfo", "reason": error.code.value, "domain": "gateway"}
    details = [{**info, "metadata": {"param": error.param}} if error.param else info]
    # Gemini CLI does not read the Retry-After header.
    if seconds := error.headers().get("retry-after"):
        details.append({"@type": f"{_TYPE_URL}RetryInfo", "retryDelay": f"{seconds}s"})
    name = _STATUS_NAMES.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
    return status, {"error": {"code": status, "message": error.message, "status": name, "details": details}}
