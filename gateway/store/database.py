"""`Database`: runs a function in a transaction, off the event loop.

    def count(connection: Connection, owner: str) -> int: ...

    await database.read(count, owner)       on the loop; `write` if it changes anything
    database.transact(count, owner)         where there is no loop, as in a command

Nothing is imported, opened or made until the first of these. Each raises `StoreError` if the database fails.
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

_THREADS = 4
_WRITES_A_COMMIT = 64


class Database:
    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self._backend: Backend | None = None
        self._opening = threading.Lock()
        self._readers = ThreadPoolExecutor(_THREADS, "store-read")
        # SQLite takes one writer at a time, and a queue is fairer and quicker than its own sleeping and trying again.
        self._writers = ThreadPoolExecutor(_THREADS if settings.url else 1, "store-write")
        self._unwritten: deque[_Job] = deque()

    def exists(self) -> bool:
        """False if nothing can have been stored yet. It lets a reader avoid making the file."""
        return bool(self._backend or self.settings.url) or self.settings.file.exists()

    async def open(self) -> None:
        if self._backend is None:
            await self.read(lambda connection: None)

    async def read(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """All its queries see one state of the database."""
        job = self._job(lambda connection: work(connection, *args, **kwargs))
        self._readers.submit(self._run, [job], writes=False)
        result: T = await asyncio.wrap_future(job.outcome)
        return result

    async def write(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Durable once it returns. PostgreSQL runs writers side by side, so lock what you read: `with_for_update`."""
        self._unwritten.append(job := self._job(lambda connection: work(connection, *args, **kwargs)))
        self._writers.submit(self._write_waiting)
        result: T = await asyncio.wrap_future(job.outcome)
        return result

    def transact(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """`write`, on the caller's own thread. A checkpoint follows, so that a change of keys is in the main file."""
        from gateway.store.backends import request_checkpoint

        def run(connection: "Connection") -> T:
            request_checkpoint(connection)
            return work(connection, *args, **kwargs)

        return self._opened().run(run, writes=True)

    def close(self) -> None:
        """Waits for the work under way."""
        self._readers.shutdown()
        self._writers.shutdown()
        if self._backend:
            self._backend.engine.dispose()

    def _job(self, work: Callable[["Connection"], Any]) -> "_Job":
        return _Job(work, Future(), time.monotonic() + self.settings.timeout, self._backend is not None)

    def _write_waiting(self) -> None:
        # On SQLite, all that gathered during the last commit share the next one, and so one wait for the disk.
        jobs: list[_Job] = []
        with suppress(IndexError):
            while len(jobs) < (1 if self.settings.url else _WRITES_A_COMMIT):
                jobs.append(self._unwritten.popleft())
        self._run(jobs, writes=True)

    def _run(self, jobs: list["_Job"], *, writes: bool) -> None:
        wanted = [job for job in jobs if job.outcome.set_running_or_notify_cancel()]
        for job in wanted:
            # Or each job behind a lock would wait out the timeout of all those before it.
            if time.monotonic() > job.deadline and (job.found_open or self._backend is None):
                job.outcome.set_exception(busy())
        if not (wanted := [job for job in wanted if not job.outcome.done()]):
            return
        try:
            outcomes = self._opened().run_each([job.work for job in wanted], writes=writes)
        except Exception as error:
            outcomes = [(None, error)] * len(wanted)
        for job, (result, failure) in zip(wanted, outcomes, strict=True):
            if failure:
                job.outcome.set_exception(failure)
            else:
                job.outcome.set_result(result)

    def _opened(self) -> "Backend":
        with self._opening:
            if self._backend is None:
                from gateway.store.backends import open_backend

                self._backend = open_backend(self.settings)
            return self._backend


@dataclass(frozen=True, slots=True)
class _Job:
    work: Callable[["Connection"], Any]
    outcome: Future[Any]
    deadline: float
    found_open: bool  # If not, it has waited for the library and the migrations, which is no sign of trouble.
