"""`Database`: runs a function in a transaction, off the event loop.

    def count(connection: Connection, owner: str) -> int: ...

    await database.read(count, owner)       on the loop; `write` if it changes anything
    database.transact(count, owner)         where there is no loop, as in a command

The first of these calls imports SQLAlchemy and opens or creates the database. Each raises `StoreError` if the
database fails.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from gateway.store.errors import busy
from gateway.store.settings import StoreSettings

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.store.backends import Backend

P = ParamSpec("P")
T = TypeVar("T")

_THREAD_COUNT = 4
_WRITES_PER_COMMIT = 64


class Database:
    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self._backend: Backend | None = None
        self._open_lock = threading.Lock()
        self._readers = ThreadPoolExecutor(_THREAD_COUNT, "store-read")
        # SQLite allows one writer at a time. A queue is fairer and faster than SQLite's own sleep-and-retry loop.
        self._writers = ThreadPoolExecutor(_THREAD_COUNT if settings.url else 1, "store-write")
        self._pending_writes: deque[_Job] = deque()

    def exists(self) -> bool:
        """False if nothing can have been stored yet. A reader can use it to avoid creating the file."""
        return bool(self._backend or self.settings.url) or self.settings.file.exists()

    async def open(self) -> None:
        if self._backend is None:
            await self.read(lambda connection: None)

    async def read(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """All the queries of `work` see the same snapshot of the database."""
        job = self._job(lambda connection: work(connection, *args, **kwargs))
        self._readers.submit(self._run, [job], writes=False)
        result: T = await asyncio.wrap_future(job.future)
        return result

    async def write(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """The change is on disk when this returns.

        PostgreSQL runs writers concurrently, so lock the rows that you read, with `with_for_update`.
        """
        self._pending_writes.append(job := self._job(lambda connection: work(connection, *args, **kwargs)))
        self._writers.submit(self._write_pending)
        result: T = await asyncio.wrap_future(job.future)
        return result

    def transact(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """`write`, on the caller's own thread. A checkpoint follows, so that a change of keys is in the main file."""
        from gateway.store.backends import request_checkpoint

        def run(connection: "Connection") -> T:
            request_checkpoint(connection)
            return work(connection, *args, **kwargs)

        return self._opened().run(run, writes=True)

    def close(self) -> None:
        """Wait for running transactions, then close the connections."""
        self._readers.shutdown()
        self._writers.shutdown()
        if self._backend:
            self._backend.engine.dispose()

    def _job(self, work: Callable[["Connection"], Any]) -> "_Job":
        return _Job(work, Future(), time.monotonic() + self.settings.timeout, self._backend is not None)

    def _write_pending(self) -> None:
        # On SQLite, all writes that arrived during the last commit share the next commit, and so one disk sync.
        jobs: list[_Job] = []
        with suppress(IndexError):
            while len(jobs) < (1 if self.settings.url else _WRITES_PER_COMMIT):
                jobs.append(self._pending_writes.popleft())
        self._run(jobs, writes=True)

    def _run(self, jobs: list["_Job"], *, writes: bool) -> None:
        runnable = [job for job in jobs if job.future.set_running_or_notify_cancel()]
        for job in runnable:
            # Without this deadline, the timeouts of the jobs that wait for one lock would add up.
            if time.monotonic() > job.deadline and (job.was_open or self._backend is None):
                job.future.set_exception(busy())
        if not (runnable := [job for job in runnable if not job.future.done()]):
            return
        try:
            outcomes = self._opened().run_each([job.work for job in runnable], writes=writes)
        except Exception as error:
            outcomes = [(None, error)] * len(runnable)
        for job, (result, failure) in zip(runnable, outcomes, strict=True):
            if failure:
                job.future.set_exception(failure)
            else:
                job.future.set_result(result)

    def _opened(self) -> "Backend":
        with self._open_lock:
            if self._backend is None:
                from gateway.store.backends import open_backend

                self._backend = open_backend(self.settings)
            return self._backend


@dataclass(frozen=True, slots=True)
class _Job:
    work: Callable[["Connection"], Any]
    future: Future[Any]
    deadline: float
    was_open: bool  # If not, the job has waited for imports and migrations, which is not a timeout.
