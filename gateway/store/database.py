"""`Database`: runs a function in a transaction, off the event loop.

    def count(connection: Connection, owner: str) -> int: ...

    await database.read(count, owner)       on the loop; `write` if it changes anything
    database.transact(count, owner)         where there is no loop, as in a command

Nothing is imported, opened or made until the first of these. Each raises `StoreError` if the database fails.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from gateway.store.errors import busy
from gateway.store.settings import StoreSettings

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.store.backends import Backend

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 4


class Database:
    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self._backend: Backend | None = None
        self._opening = threading.Lock()
        self._readers = ThreadPoolExecutor(_THREADS, "store-read")
        # SQLite takes one writer at a time, and a queue is fairer and quicker than its own sleeping and trying again.
        self._writers = ThreadPoolExecutor(_THREADS if settings.url else 1, "store-write")

    def exists(self) -> bool:
        """False if nothing can have been stored yet. It lets a reader avoid making the file."""
        return bool(self._backend or self.settings.url) or self.settings.file.exists()

    async def read(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """All its queries see one state of the database."""
        return await self._off_loop(lambda connection: work(connection, *args, **kwargs), writes=False)

    async def write(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Durable once it returns. PostgreSQL runs writers side by side, so lock what you read: `with_for_update`."""
        return await self._off_loop(lambda connection: work(connection, *args, **kwargs), writes=True)

    def transact(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """`write`, on the caller's own thread."""
        return self._opened().run(lambda connection: work(connection, *args, **kwargs), writes=True)

    def close(self) -> None:
        """Waits for the work under way."""
        self._readers.shutdown()
        self._writers.shutdown()
        if self._backend:
            self._backend.engine.dispose()

    async def _off_loop(self, work: Callable[["Connection"], T], *, writes: bool) -> T:
        job = partial(self._in_turn, work, writes, time.monotonic() + self.settings.patience, self._backend is not None)
        return await asyncio.get_running_loop().run_in_executor(self._writers if writes else self._readers, job)

    def _in_turn(self, work: Callable[["Connection"], T], writes: bool, deadline: float, was_open: bool) -> T:
        # Or each job behind a lock would wait out the patience of all those before it.
        if time.monotonic() > deadline and (was_open or self._backend is None):
            raise busy()
        return self._opened().run(work, writes=writes)

    def _opened(self) -> "Backend":
        with self._opening:
            if self._backend is None:
                from gateway.store.backends import open_backend

                self._backend = open_backend(self.settings)
            return self._backend
