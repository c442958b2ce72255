"""The error that the store raises."""

from gateway.core.errors import ErrorCode, GatewayError


class StoreError(GatewayError):
    """The database cannot be used. A driver's own text may quote content or a password, so it is never passed on."""

    def __init__(self, cause: str, *, permanent: bool = False) -> None:
        message = f"The gateway's database cannot be used: {cause}"
        super().__init__(ErrorCode.INTERNAL_ERROR, message, status=424 if permanent else 503)
        self.cause = cause
        self.permanent = permanent

    def copy(self) -> "StoreError":
        """For keeping an error: a raised one has a traceback, which holds a request's data."""
        return StoreError(self.cause, permanent=self.permanent)


def busy_error() -> StoreError:
    return StoreError("it is locked or overloaded. Try again, or stop the program that holds it.")


def timeout_error(timeout: float) -> StoreError:
    return StoreError(
        f"it did not answer in {timeout:g} s. Check the server, or raise GATEWAY_DATABASE_TIMEOUT_SECONDS."
    )
