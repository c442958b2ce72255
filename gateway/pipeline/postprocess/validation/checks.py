"""The checks that a reply can fail, and the error for each. An error never quotes a value from the reply."""

from enum import StrEnum

from gateway.core.errors import ErrorCode, GatewayError


class Check(StrEnum):
    """Programs match these words, as `check <word>` in the message."""

    UNKNOWN_TOOL = "unknown_tool"
    INVALID_JSON = "invalid_json"
    MISSING_FIELD = "missing_field"
    WRONG_ENUM = "wrong_enum"
    SCHEMA = "schema"
    REQUIRED_CALL = "required_call"
    TOO_MANY_CALLS = "too_many_calls"
    OUTPUT_FORMAT = "output_format"

    def failed(
        self, reason: str, param: str | None = None, advice: str = "Try again.", status: int = 502
    ) -> GatewayError:
        effect = "" if self is Check.OUTPUT_FORMAT else " and no call was passed on"
        message = f"The model's reply failed check {self}{effect}: {reason}. {advice}"
        return GatewayError(ErrorCode.PROVIDER_FAILURE, message, param, status=status)
