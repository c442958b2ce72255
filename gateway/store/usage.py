"""The queries on the usage log."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Text,
    cast,
    delete,
    func,
    literal_column,
    or_,
    select,
    text,
    tuple_,
    update,
)

from gateway.core.rules import RECOVERY_PREFIX
from gateway.store.access_rows import UsageFilter, UsageRow
from gateway.store.backends import request_checkpoint
from gateway.store.migrations import m003_expiry
from gateway.store.migrations.m006_usage_details import usage
from gateway.store.records import NEVER

# One statement inserts many rows. Otherwise the writer thread would take the GIL from the event loop for each row.
_NAMES = ", ".join(UsageRow.__struct_fields__)
_INSERT = f"INSERT INTO usage ({_NAMES}, expires_at)"
_SQLITE_ROW = f"({'?, ' * len(UsageRow.__struct_fields__)}?)"
_MAX_SQLITE_ROWS = 256
_APPEND_TO_POSTGRES = text(
    f"{_INSERT} SELECT {_NAMES}, at + :lifetime FROM json_populate_recordset(NULL::usage, CAST(:rows AS json)) "
    "ON CONFLICT DO NOTHING"
)
_REACHED_MODEL = usage.c.input_tokens.is_not(None) | usage.c.first_token_ms.is_not(None)
_SUMS = (
    func.count().label("requests"),
    func.count(usage.c.error).label("failed"),
    func.count().filter(usage.c.rules.contains(f'"{RECOVERY_PREFIX}')).label("recoveries"),
    *(func.sum(column).label(column.name) for column in usage.c if column.name.endswith("_tokens")),
    func.sum(usage.c.cost).label("cost"),
    # A model answered these, but it has no prices, or the provider reported no tokens.
    func.count().filter(usage.c.cost.is_(None), _REACHED_MODEL).label("unpriced"),
)
# Refused requests are left out. They end quickly, and would make the models look faster than they are.
_MEANS = tuple(
    func.avg(column).filter(usage.c.finish.is_not(None)).label(column.name)
    for column in (usage.c.first_token_ms, usage.c.total_ms)
)


def append(connection: Connection, rows: Sequence[UsageRow], retention: float | None = None) -> None:
    """It is safe to repeat, because after a commit that timed out it is unknown whether the rows were written."""
    lifetime = _retention_in_ms(retention)
    if connection.dialect.name == "postgresql":
        connection.execute(_APPEND_TO_POSTGRES, {"rows": msgspec.json.encode(rows).decode(), "lifetime": lifetime})
        return
    while rows:
        # A power of two, so that the few resulting statements are compiled only once.
        count = min(_MAX_SQLITE_ROWS, 2 ** (len(rows).bit_length() - 1))
        values: list[object] = []
        for row in rows[:count]:
            values += (*msgspec.structs.astuple(row), row.at + lifetime)
        statement = f"{_INSERT} VALUES {', '.join([_SQLITE_ROW] * count)} ON CONFLICT DO NOTHING"
        connection.exec_driver_sql(statement, tuple(values))
        rows = rows[count:]


def prune(connection: Connection, retention: float | None, limit: int) -> bool:
    """Delete a batch of expired rows, and return whether more remain. `retention` is for rows from before m003."""
    table = m003_expiry.usage

    def in_batch(condition: ColumnElement[bool]) -> ColumnElement[bool]:
        return tuple_(table.c.at, table.c.id).in_(select(table.c.at, table.c.id).where(condition).limit(limit))

    set_expiry = update(table).where(in_batch(table.c.expires_at.is_(None)))
    updated = connection.execute(set_expiry.values(expires_at=table.c.at + _retention_in_ms(retention))).rowcount
    deleted = connection.execute(delete(table).where(in_batch(table.c.expires_at <= int(time.time() * 1000)))).rowcount
    if deleted:
        request_checkpoint(connection)
    return limit in (updated, deleted)


def _retention_in_ms(retention: float | None) -> int:
    return int(min(retention or NEVER, NEVER) * 1000)


def latest(connection: Connection, row_filter: UsageFilter, limit: int) -> list[UsageRow]:
    query = (
        select(usage).where(*_filter_conditions(row_filter)).order_by(usage.c.at.desc(), usage.c.id.desc()).limit(limit)
    )
    return [UsageRow(**row) for row in connection.execute(query).mappings()]


def totals(
    connection: Connection, row_filter: UsageFilter, by: Sequence[str], step: int = 86_400
) -> list[dict[str, Any]]:
    """Sums for each `key`, `alias`, `member` or `time`, which is the start of a span of `step` seconds."""
    # Literals, since PostgreSQL cannot tell that two bound values are the same expression.
    start = literal_column(f"at / {step * 1000:d} * {step:d}", BigInteger).label("time")
    groups = [start if name == "time" else usage.c[name] for name in by]
    query = select(*groups, *_SUMS, *_MEANS).select_from(usage).where(*_filter_conditions(row_filter)).group_by(*groups)
    rows = connection.execute(query.order_by(*(group.asc().nulls_last() for group in groups))).mappings()
    return [{name: _round_total(name, value) for name, value in row.items()} for row in rows]


def _round_total(name: str, value: Any) -> Any:
    # PostgreSQL gives a sum or a mean of integers as a decimal.
    if value is None or isinstance(value, str):
        return value
    return round(value, 6) if name == "cost" else round(value)


def _filter_conditions(row_filter: UsageFilter) -> list[ColumnElement[bool]]:
    conditions = [
        usage.c[name] == value for name in ("key", "alias") if (value := getattr(row_filter, name)) is not None
    ]
    if row_filter.since is not None:
        conditions.append(usage.c.at >= int(row_filter.since * 1000))
    if row_filter.until is not None:
        conditions.append(usage.c.at < int(row_filter.until * 1000))
    if row_filter.model is not None:
        conditions.append(or_(*(usage.c[name] == row_filter.model for name in ("alias", "member", "refused"))))
    if row_filter.code is not None:
        conditions.append((usage.c.error == row_filter.code) | (cast(usage.c.status, Text) == row_filter.code))
    if row_filter.id is not None:
        conditions.append(usage.c.id.startswith(row_filter.id, autoescape=True))
    if row_filter.pooled:
        conditions.append(usage.c.member.is_not(None))
    if row_filter.failed:
        conditions.append(usage.c.error.is_not(None))
    return conditions
