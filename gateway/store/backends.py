"""The differences between SQLite and PostgreSQL: connecting, locking and errors."""

import errno
import math
import os
import shutil
import socket
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from gateway.store.errors import StoreError, busy_error
from gateway.store.migrations import migrate, pending
from gateway.store.settings import StoreSettings

T = TypeVar("T")

_MIGRATION_LOCK = 0x6777_6D69_6772  # An advisory lock id. Any number that no other program uses will do.
_CHECKPOINT_REQUESTED = "checkpoint_requested"
_CHECKPOINT_TIMEOUT = 1.0  # Seconds to wait for readers. Writers wait as long.
_DISK_FULL = (
    "its disk is full or cannot be written. Remove other files from that disk, or enlarge it. "
    "Deleting stored data does not help, because a delete also needs free space."
)
_UNWRITABLE = "its file cannot be written. Make the file and its folder writable, or set GATEWAY_DATA_DIR."


class Backend(ABC):
    engine: Engine

    def run(self, work: Callable[[Connection], T], *, writes: bool) -> T:
        try:
            with self.engine.connect() as connection:
                self._begin_transaction(connection, writes)
                result = work(connection)
                connection.commit()
                if writes:
                    self._checkpoint_if_requested(connection)
                return result
        except exc.IntegrityError:
            raise  # The query broke a constraint. The database itself works.
        except exc.DBAPIError as error:
            raise self._to_store_error(error.orig) from None
        except exc.TimeoutError:
            raise busy_error() from None

    def run_each_in_one_transaction(
        self, works: list[Callable[[Connection], T]], *, writes: bool
    ) -> list[tuple[T | None, Exception | None]]:
        """Run all in one transaction. If one raises, only it is rolled back. A database failure fails them all."""
        if len(works) == 1:
            return [(self.run(works[0], writes=writes), None)]
        return self.run(lambda connection: [_run_in_savepoint(connection, work) for work in works], writes=writes)

    def prepare(self) -> None:
        # Read first, so that a database which is newer than this code is left as it is.
        if self.run(pending, writes=False):
            self.run(self._migrate_under_lock, writes=True)

    @abstractmethod
    def abort_transactions(self) -> None:
        """Make the transactions that wait for a server fail now. Any thread may call it."""

    @abstractmethod
    def _begin_transaction(self, connection: Connection, writes: bool) -> None: ...

    @abstractmethod
    def _checkpoint_if_requested(self, connection: Connection) -> None: ...

    @abstractmethod
    def _migrate_under_lock(self, connection: Connection) -> None: ...

    @abstractmethod
    def _to_store_error(self, error: BaseException | None) -> StoreError: ...


class Sqlite(Backend):
    def __init__(self, settings: StoreSettings) -> None:
        self._timeout = settings.timeout
        self._file = settings.file
        self._checkpoint_overdue = False
        try:
            # SQLite gives its -wal and -shm files the same permissions as this file.
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            os.close(os.open(self._file, os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            if not self._file.is_file():
                full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                raise StoreError(_DISK_FULL if full else _UNWRITABLE, permanent=not full) from None
        # So if this file was read-only for a time, they still are.
        for suffix in ("-wal", "-shm"):
            with suppress(OSError):
                if not os.access(side_file := Path(f"{self._file}{suffix}"), os.W_OK):
                    shutil.copymode(self._file, side_file)
        self.engine = create_engine(
            URL.create("sqlite", database=str(self._file)),
            connect_args={"timeout": settings.timeout, "isolation_level": None},
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", self._configure_connection)

    def abort_transactions(self) -> None:
        """There is no server, and a wait for a lock has its own timeout."""

    def _configure_connection(self, connection: sqlite3.Connection, _: object) -> None:
        for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON", "journal_size_limit = 8000000"):
            connection.execute(f"PRAGMA {pragma}")
        # The file stores its journal mode, so only a new file needs this. SQLite does not wait for this lock itself.
        deadline = time.monotonic() + self._timeout
        while not connection.execute("PRAGMA schema_version").fetchone()[0]:
            try:
                connection.execute("PRAGMA journal_mode = WAL").fetchone()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _begin_transaction(self, connection: Connection, writes: bool) -> None:
        # A transaction that reads and then writes fails if another has written in between, so take the lock first.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    def _checkpoint_if_requested(self, connection: Connection) -> None:
        if not (connection.info.pop(_CHECKPOINT_REQUESTED, False) or self._checkpoint_overdue):
            return
        # A long reader, such as a backup, blocks a checkpoint. Later writes then try again, without waiting.
        timeout = 0 if self._checkpoint_overdue else min(_CHECKPOINT_TIMEOUT, self._timeout)
        self._checkpoint_overdue = True
        # The write is committed, so a failure here is not a failure of the write.
        with suppress(sqlite3.Error), closing(connection.connection.cursor()) as cursor:
            cursor.execute(f"PRAGMA busy_timeout = {timeout * 1000:.0f}")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                self._checkpoint_overdue = bool(cursor.fetchall()[0][0])
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {self._timeout * 1000:.0f}")

    def _migrate_under_lock(self, connection: Connection) -> None:
        migrate(connection)

    def _to_store_error(self, error: BaseException | None) -> StoreError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return busy_error()
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return StoreError(_DISK_FULL)
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                return StoreError(_UNWRITABLE, permanent=True)
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return StoreError(
                    f"{self._file.name} is damaged. Restore a backup, or rename it to start with an empty database.",
                    permanent=True,
                )
        return StoreError(f"SQLite reports {getattr(error, 'sqlite_errorname', 'an error')}.")


class Postgres(Backend):
    def __init__(self, settings: StoreSettings) -> None:
        self._connections: WeakSet[Any] = WeakSet()
        self._milliseconds = math.ceil(settings.timeout * 1000)
        timeouts = {"connect_timeout": str(math.ceil(settings.timeout)), "tcp_user_timeout": str(self._milliseconds)}
        try:
            url = make_url(settings.url or "")
            url = url.set(drivername="postgresql+psycopg", query={**timeouts, "keepalives_idle": "10", **url.query})
            self.engine = create_engine(url, pool_size=8, pool_pre_ping=True, hide_parameters=True)
        except ImportError:
            raise StoreError("its driver is missing. Install 'psycopg[binary]'.", permanent=True) from None
        except (exc.ArgumentError, ValueError):
            raise StoreError(
                "its URL is not valid. Write GATEWAY_DATABASE_URL as postgresql://user:password@host:5432/name.",
                permanent=True,
            ) from None
        event.listen(self.engine, "connect", self._configure_connection)

    def abort_transactions(self) -> None:
        for connection in list(self._connections):
            with (
                suppress(OSError, self.engine.dialect.loaded_dbapi.Error),
                socket.socket(fileno=socket.dup(connection.fileno())) as duplicate,
            ):
                duplicate.shutdown(socket.SHUT_RDWR)

    def _configure_connection(self, connection: Any, _: object) -> None:
        self._connections.add(connection)
        connection.execute(f"SET lock_timeout = {self._milliseconds}")
        connection.commit()

    def _begin_transaction(self, connection: Connection, writes: bool) -> None:
        if not writes:
            connection.execution_options(isolation_level="REPEATABLE READ")

    def _checkpoint_if_requested(self, connection: Connection) -> None:
        """PostgreSQL manages its own log."""

    def _migrate_under_lock(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        migrate(connection)

    def _to_store_error(self, error: BaseException | None) -> StoreError:
        state = getattr(error, "sqlstate", None) or "08"
        if state.startswith(("08", "57P")):
            return StoreError("PostgreSQL is down, or refuses the login. Check the server and GATEWAY_DATABASE_URL.")
        if state.startswith(("40", "55P03", "57014", "53300")):
            return busy_error()
        if state == "53100":
            return StoreError(_DISK_FULL)
        if state == "42501":
            return StoreError(
                "the user in GATEWAY_DATABASE_URL lacks a privilege. Make that user its owner.", permanent=True
            )
        return StoreError(f"PostgreSQL reports SQLSTATE {state}. Its log has the details.")


def _run_in_savepoint(connection: Connection, work: Callable[[Connection], T]) -> tuple[T | None, Exception | None]:
    # The commit releases the savepoint, and a rollback goes to the latest of that name.
    connection.exec_driver_sql("SAVEPOINT work")
    try:
        return work(connection), None
    except Exception as error:
        if isinstance(error, exc.DBAPIError) and not isinstance(error, exc.IntegrityError):
            raise
        connection.exec_driver_sql("ROLLBACK TO work")
        return None, error


def open_backend(settings: StoreSettings) -> Backend:
    backend = Postgres(settings) if settings.url else Sqlite(settings)
    try:
        backend.prepare()
    except BaseException:
        backend.engine.dispose()
        raise
    return backend


def request_checkpoint(connection: Connection) -> None:
    """After the commit, SQLite moves its write-ahead log into the main file and empties the log.

    The main file alone then has the change, and the log no longer has the text that was deleted.
    """
    connection.info[_CHECKPOINT_REQUESTED] = True


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`, on either database."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)
