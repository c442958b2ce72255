"""`FailureLog`: writes each failed request to the database in the background, and deletes it when it expires."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import msgspec

from gateway.core.caller import UNIDENTIFIED
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode
from gateway.core.secrets import register_secret
from gateway.core.variables import SECRET_NAMES, Var
from gateway.diagnostics.failure import FailureRecord, make_record_builder
from gateway.store.database import Database
from gateway.store.errors import StoreError
from gateway.telemetry.log import log, log_unexpected_exception

if TYPE_CHECKING:
    from sqlalchemy import Connection

MAX_PER_MINUTE = 600  # So that a client that fails in a loop cannot fill the disk.
MAX_WAITING = 32  # A waiting record holds its request's body in memory.
_FIRST_CLEANUP_DELAY = 60.0
_CLEANUP_INTERVAL = 3600.0
_DAY = 24 * 3600


class FailureLog:
    def __init__(self, database: Database, environment: Environment) -> None:
        self._database = database
        self._retention = Var.GATEWAY_FAILURE_RETENTION_DAYS.read(environment) * _DAY
        self.enabled = self._retention > 0
        self._writes: set[asyncio.Task[None]] = set()
        self._one_at_a_time = asyncio.Lock()
        self._minute = self._count = 0
        for name in SECRET_NAMES:
            register_secret(environment.text(name))

    def record_in_background(self, context: RequestContext) -> None:
        """Called when a request has ended with an error."""
        error = context.error
        if error is None or error.code is ErrorCode.CLIENT_DISCONNECTED or isinstance(error, StoreError):
            return
        # Anyone can send a request without a key, and clients probe for endpoints that do not exist.
        if context.caller is UNIDENTIFIED or (context.method == "GET" and error.code is ErrorCode.NOT_FOUND):
            return
        minute = int(time.monotonic() // 60)
        self._minute, self._count = minute, self._count + 1 if minute == self._minute else 1
        if self._count <= MAX_PER_MINUTE and len(self._writes) < MAX_WAITING:
            task = asyncio.create_task(self._build_and_write_record(context, make_record_builder(context, error)))
            self._writes.add(task)
            task.add_done_callback(self._writes.discard)

    async def flush(self) -> None:
        if self._writes:
            await asyncio.wait(self._writes)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        cleanup = asyncio.create_task(self._delete_expired_regularly())
        try:
            yield
        finally:
            cleanup.cancel()
            await self.flush()

    async def _build_and_write_record(self, context: RequestContext, build_record: Callable[[], FailureRecord]) -> None:
        try:
            async with self._one_at_a_time:
                record = await asyncio.to_thread(build_record)
            await self._database.write(_insert_record_and_delete_expired, record, record.at + self._retention)
        except StoreError as error:
            log.warning("The failure of %s was not kept for `gateway explain`. %s", context.id, error.message)
        except Exception as fault:
            log_unexpected_exception(context, fault)

    async def _delete_expired_regularly(self) -> None:
        await asyncio.sleep(_FIRST_CLEANUP_DELAY)
        while True:
            with suppress(StoreError):  # The next write or the next round deletes them.
                if self._database.exists():
                    await self._database.write(_delete_expired)
            await asyncio.sleep(_CLEANUP_INTERVAL)


async def read_failure(database: Database, request_id: str | None) -> FailureRecord | None:
    """The failure with this id, or the latest one if there is no id."""
    body = await database.read(_find_record, request_id) if database.exists() else None
    return msgspec.convert(json.loads(body), FailureRecord) if body else None


def _insert_record_and_delete_expired(connection: "Connection", record: FailureRecord, expires_at: float) -> None:
    from gateway.store import failures

    # Escaped to ASCII, because PostgreSQL rejects NUL, and both databases reject half of a surrogate pair.
    failures.add(connection, record.id, record.at, expires_at, json.dumps(msgspec.to_builtins(record)))
    failures.delete_expired(connection)


def _delete_expired(connection: "Connection") -> None:
    from gateway.store import failures

    failures.delete_expired(connection)


def _find_record(connection: "Connection", request_id: str | None) -> str | None:
    from gateway.store import failures

    return failures.find(connection, request_id)
