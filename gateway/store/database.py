"""`Database`: runs a function in a transaction, off the event loop.

    def count(connection: Connection, owner: str) -> int: ...

    await database.read(count, owner)       on the loop; `write` if it changes anything
    database.write_blocking(count, owner)         where there is no loop, as in a command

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

from gateway.store.errors import StoreError, busy_error, timeout_error
from gateway.store.settings import StoreSettings

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.store.backends import Backend

P = ParamSpec("P")
T = TypeVar("T")

_THREAD_COUNT = 4
_WRITES_PER_COMMIT = 64
_RECOVERY_CHECK_INTERVAL = 5.0


class Database:
    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self.failure: StoreError | None = None  # The latest failure. Only a successful test write clears it.
        self._was_writable = False
        self._test_write: asyncio.Task[None] | None = None
        self._backend: Backend | None = None
        self._open_failure: StoreError | None = None
        self._open_lock = threading.Lock()
        self._readers = ThreadPoolExecutor(_THREAD_COUNT, "store-read")
        # SQLite allows one writer at a time. A queue is fairer and faster than SQLite's own sleep-and-retry loop.
        self._writers = ThreadPoolExecutor(_THREAD_COUNT if settings.url else 1, "store-write")
        self._pending_writes: deque[_DatabaseJob] = deque()

    def exists(self) -> bool:
        """False if nothing can have been stored yet. A reader can use it to avoid creating the file."""
        return bool(self._backend or self.settings.url) or self.settings.file.exists()

    async def check_writable(self) -> None:
        """Raise if a write would fail. It makes a test write only on first use and after a failure."""
        if self.failure or not self._was_writable:
            if self._test_write is None or self._test_write.done():
                self._test_write = asyncio.create_task(self._run_test_write())
            await asyncio.shield(self._test_write)
            if self.failure:
                raise self.failure.copy()

    async def watch_for_recovery(self) -> None:
        """Clears `failure` when the database works again, even if no request needs it."""
        while True:
            await asyncio.sleep(_RECOVERY_CHECK_INTERVAL)
            if self.failure:
                with suppress(StoreError):
                    await self.check_writable()

    async def read(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """All the queries of `work` see the same snapshot of the database."""
        job = self._create_job(lambda connection: work(connection, *args, **kwargs))
        self._readers.submit(self._run_jobs_in_transaction, [job], writes=False)
        result: T = await self._await_job_result(job)
        return result

    async def write(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """The change is on disk when this returns.

        PostgreSQL runs writers concurrently, so lock the rows that you read, with `with_for_update`.
        """
        self._pending_writes.append(job := self._create_job(lambda connection: work(connection, *args, **kwargs)))
        self._writers.submit(self._run_pending_writes)
        result: T = await self._await_job_result(job)
        return result

    def write_blocking(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """`write`, on the caller's own thread. A checkpoint follows, so that a change of keys is in the main file."""
        from gateway.store.backends import request_checkpoint

        def run(connection: "Connection") -> T:
            request_checkpoint(connection)
            return work(connection, *args, **kwargs)

        return self._get_or_open_backend().run(run, writes=True)

    def close(self) -> None:
        """Wait for running transactions, then close the connections."""
        abort = threading.Timer(self.settings.timeout, lambda: self._backend and self._backend.abort_transactions())
        abort.start()
        self._readers.shutdown()
        self._writers.shutdown()
        abort.cancel()
        if self._backend:
            self._backend.engine.dispose()

    async def _run_test_write(self) -> None:
        with suppress(StoreError):  # It is recorded in `failure`.
            await self.write(_write_and_delete_a_row)
            self.failure, self._was_writable = None, True

    async def _await_job_result(self, job: "_DatabaseJob") -> Any:
        # A frozen server keeps its connections open, so neither the driver nor TCP would ever report it.
        timeout = self.settings.timeout if self.settings.url and job.was_open else None
        try:
            async with asyncio.timeout(timeout):
                return await asyncio.wrap_future(job.future)
        except TimeoutError:
            job.timed_out, self.failure = True, timeout_error(self.settings.timeout)
            raise self.failure.copy() from None
        except StoreError as error:
            self.failure = error.copy()
            raise

    def _create_job(self, work: Callable[["Connection"], Any]) -> "_DatabaseJob":
        return _DatabaseJob(work, Future(), time.monotonic() + self.settings.timeout, self._backend is not None)

    def _run_pending_writes(self) -> None:
        # On SQLite, all writes that arrived during the last commit share the next commit, and so one disk sync.
        jobs: list[_DatabaseJob] = []
        with suppress(IndexError):
            while len(jobs) < (1 if self.settings.url else _WRITES_PER_COMMIT):
                jobs.append(self._pending_writes.popleft())
        self._run_jobs_in_transaction(jobs, writes=True)

    def _run_jobs_in_transaction(self, jobs: list["_DatabaseJob"], *, writes: bool) -> None:
        runnable = [job for job in jobs if job.future.set_running_or_notify_cancel()]
        for job in runnable:
            # Without this deadline, the timeouts of the jobs that wait for one lock would add up.
            if time.monotonic() > job.deadline and (job.was_open or self._backend is None):
                job.future.set_exception(busy_error())
        if not (runnable := [job for job in runnable if not job.future.done()]):
            return
        try:
            outcomes = self._get_or_open_backend().run_each_in_one_transaction(
                [job.run for job in runnable], writes=writes
            )
        except Exception as error:
            if isinstance(error, StoreError) and error.permanent:
                self._close_backend()
            outcomes = [(None, error)] * len(runnable)
        for job, (result, failure) in zip(runnable, outcomes, strict=True):
            if failure:
                job.future.set_exception(failure)
            else:
                job.future.set_result(result)

    def _get_or_open_backend(self) -> "Backend":
        earlier_failure = self._open_failure
        with self._open_lock:
            if self._backend is None:
                from gateway.store.backends import open_backend

                if self._open_failure and self._open_failure is not earlier_failure:
                    # Another thread has just tried. If each tried in turn, their timeouts would add up.
                    raise self._open_failure.copy()
                try:
                    self._backend = open_backend(self.settings)
                except StoreError as error:
                    self._open_failure = error.copy()
                    raise
            return self._backend

    def _close_backend(self) -> None:
        """An open connection does not notice a repair: a file that was opened read-only stays read-only."""
        with self._open_lock:
            if self._backend:
                self._backend.engine.dispose()
                self._backend = None


def _write_and_delete_a_row(connection: "Connection") -> None:
    from gateway.store.idempotency import IdempotencyQueries

    IdempotencyQueries(connection).write_and_delete_test_row()


@dataclass(slots=True)
class _DatabaseJob:
    work: Callable[["Connection"], Any]
    future: Future[Any]
    deadline: float
    was_open: bool  # If not, the job has waited for imports and migrations, which is not a timeout.
    timed_out: bool = False

    def run(self, connection: "Connection") -> Any:
        result = self.work(connection)
        if self.timed_out:
            raise busy_error()  # Its caller was told that it failed, so it must be rolled back.
        return result
