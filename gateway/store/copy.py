"""Copying a SQLite store into an empty PostgreSQL database.

The tables are read from the migrated database itself, so a new migration needs no change here.
"""

import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, MetaData, Table, exc, func, inspect, select

from gateway.core.errors import ConfigError
from gateway.store.backup import back_up
from gateway.store.database import Database
from gateway.store.errors import StoreError
from gateway.store.settings import StoreSettings

# The target has its own list of migrations, and a process's lease means nothing in another database.
_NOT_COPIED = ("migrations", "processes")


def copy_store(file: Path, target: StoreSettings) -> dict[str, int]:
    """Return the number of rows in each table. All rows are copied in one transaction, and `file` is not changed."""
    with tempfile.TemporaryDirectory(prefix="gateway-copy-") as folder:
        # Opening a store migrates it, and an older gateway could then not use it again. So a snapshot is opened.
        snapshot = replace(target, url=None, data_dir=Path(folder))
        back_up(file, snapshot.file, timeout=target.timeout)
        try:
            with closing(Database(snapshot)) as sqlite, closing(Database(target)) as postgres:
                return sqlite.write_blocking(lambda source: postgres.write_blocking(_copy_tables, source))
        except StoreError as error:
            raise ConfigError(f"Nothing was copied. {error.message}") from None


def _copy_tables(target: Connection, source: Connection) -> dict[str, int]:
    schema, names = MetaData(), [name for name in inspect(source).get_table_names() if name not in _NOT_COPIED]
    if unknown := sorted(set(names).difference(inspect(target).get_table_names())):
        raise ConfigError(f"Nothing was copied. The file has tables that are not the gateway's: {', '.join(unknown)}.")
    schema.reflect(target, only=names)
    for table in schema.sorted_tables:
        target.exec_driver_sql(f"LOCK TABLE {_quote_identifier(target, table.name)} IN EXCLUSIVE MODE")
        if _count_rows(target, table):
            raise ConfigError(
                f"Nothing was copied. The database at GATEWAY_DATABASE_URL already has rows in the table {table.name}. "
                "Create an empty database, and copy into it before any gateway uses it."
            )
    counts = {}
    for table in schema.sorted_tables:
        _copy_rows(target, source, table)
        counts[table.name] = copied = _count_rows(target, table)
        if copied != (expected := _count_rows(source, table)):
            raise ConfigError(f"Nothing was copied. The table {table.name} got {copied} of its {expected} rows.")
    return counts


def _copy_rows(target: Connection, source: Connection, table: Table) -> None:
    name, columns = (
        _quote_identifier(target, table.name),
        ", ".join(_quote_identifier(target, column.name) for column in table.c),
    )
    # COPY checks foreign keys at its end, so a response may come before its parent.
    statement, driver_error = f"COPY {name} ({columns}) FROM STDIN", target.dialect.loaded_dbapi.Error
    try:
        with closing(target.connection.cursor()) as cursor, cursor.copy(statement) as copy:
            for row in source.exec_driver_sql(f"SELECT {columns} FROM {name}"):
                copy.write_row([_without_nul(value) for value in row])
    except driver_error as error:
        raise exc.DBAPIError(statement, None, error) from None
    if (serial := table.autoincrement_column) is not None:
        target.execute(select(func.setval(func.pg_get_serial_sequence(name, serial.name), func.max(serial))))


def _without_nul(value: Any) -> Any:
    """PostgreSQL's text cannot hold a NUL. Prompts and replies are stored as bytes, so they are not affected."""
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


def _count_rows(connection: Connection, table: Table) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()


def _quote_identifier(connection: Connection, name: str) -> str:
    return connection.dialect.identifier_preparer.quote_identifier(name)
