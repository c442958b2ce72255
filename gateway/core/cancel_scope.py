"""`CancelScope`: interrupts a waiting request with an error, which its client receives like any other error."""

import asyncio
from typing import Any

from gateway.core.errors import GatewayError


class CancelScope:
    """`with cancel_scope:` marks a wait that can be interrupted. Code outside such a block is never interrupted."""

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
        if task in self._waiting:  # Blocks may be nested, but `uncancel` must be called only once.
            self._waiting.remove(task)
            if self._error and task and not task.uncancel() and kind is asyncio.CancelledError:
                raise self._error from None
