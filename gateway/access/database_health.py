"""`DatabaseErrorSuppressor`: logs once when the database fails, and once when it works again."""

from types import TracebackType

from gateway.store.errors import StoreError
from gateway.telemetry.log import log


class DatabaseErrorSuppressor:
    """A context manager that suppresses database errors, so that a background loop keeps running."""

    def __init__(self, outage_message: str, recovery_message: str) -> None:
        self.error: StoreError | None = None
        self._outage_message = outage_message
        self._recovery_message = recovery_message

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, fault: BaseException | None, traceback: TracebackType | None) -> bool:
        if fault is None:
            if self.error:
                log.warning("The database is back. %s", self._recovery_message)
            self.error = None
        elif isinstance(fault, Exception):
            error = fault if isinstance(fault, StoreError) else StoreError(f"a query raised {type(fault).__name__}.")
            if self.error is None:
                log.warning("%s %s", error.message, self._outage_message, exc_info=None if error is fault else fault)
            self.error = error
            return True
        return False
