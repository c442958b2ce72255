"""`CancelScope`: ends a request's wait from outside with an error, which its client is then told like any other."""

import asyncio
from typing import Any

from gateway.core.errors import GatewayError


class CancelScope:
    """`with brake:` marks a wait that may be cut short. What runs outside such a block is never disturbed."""

    __slots__ = ("_error", "_waiting")

    def __init__(self) -> None:
        self._error: GatewayError | None = None
        self._waiting: set[asyncio.Task[Any] | None] = set()

    def cancel(self, error: GatewayError) -> None:
        if self._error is None:
            self._error = error
            for task in filter(None, self._waiting):
                task.cancel()

    def __enter__(self) -> None:
        if self._error:
            raise self._error
        self._waiting.add(asyncio.current_task())

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task = asyncio.current_task()
        if task in self._waiting:  # Blocks may nest, and the cancel is taken back once.
            self._waiting.remove(task)
            if self._error and task and not task.uncancel() and kind is asyncio.CancelledError:
                raise self._error from None
