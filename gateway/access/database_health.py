"""`DatabaseHealth`: says once that the database is down, and once that it is back."""

from types import TracebackType

from gateway.store.errors import StoreError
from gateway.telemetry.log import log


class DatabaseHealth:
    """`with outage:` around work on the database swallows its failure, so that a loop in the background lives on."""

    def __init__(self, meanwhile: str, afterwards: str) -> None:
        self.error: StoreError | None = None
        self._meanwhile = meanwhile
        self._afterwards = afterwards

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, fault: BaseException | None, traceback: TracebackType | None) -> bool:
        if fault is None:
            if self.error:
                log.warning("The database is back. %s", self._afterwards)
            self.error = None
        elif isinstance(fault, Exception):
            error = fault if isinstance(fault, StoreError) else StoreError(f"a query met {type(fault).__name__}.")
            if self.error is None:
                log.warning("%s %s", error.message, self._meanwhile, exc_info=None if error is fault else fault)
            self.error = error
            return True
        return False
