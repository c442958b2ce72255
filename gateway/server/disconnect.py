"""Cancels the work when the client disconnects. Otherwise it would continue, and the provider would charge for it."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Scope

# The scope's key for a future that is done when the connection closes. A call within the process has none.
# ASGI's own way is a task that waits in `receive`, which every request would have to create and cancel.
CONNECTION_CLOSED = "gateway_connection_closed"


class CancelOnDisconnect:
    """A context manager. It raises `ClientDisconnect` after the work in its block has cleaned up."""

    __slots__ = ("_closed", "_disconnected", "_task")

    def __init__(self, scope: Scope) -> None:
        self._closed: asyncio.Future[None] | None = scope.get(CONNECTION_CLOSED)
        self._disconnected = False
        self._task: asyncio.Task[object] | None = None

    def __enter__(self) -> None:
        if self._closed:
            self._task = asyncio.current_task(self._closed.get_loop())
            self._closed.add_done_callback(self._cancel)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task, self._task = self._task, None
        if self._closed:
            self._closed.remove_done_callback(self._cancel)
        if self._disconnected and task and not task.uncancel() and kind is asyncio.CancelledError:
            raise ClientDisconnect from None

    def _cancel(self, closed: object) -> None:
        if self._task:  # The block may have ended after this call was scheduled.
            self._disconnected = True
            self._task.cancel()
