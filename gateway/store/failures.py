"""The queries on failed requests."""

import time

from sqlalchemy import Connection, delete, select

from gateway.store.backends import request_checkpoint, upsert
from gateway.store.migrations.m005_failures import failures


def add(connection: Connection, request_id: str, at: float, expires_at: float, body: str) -> None:
    """The first record of an id stays. A job or a shared call ends before its HTTP request, and knows more."""
    insert = upsert(connection, failures).values(id=request_id, at=at, expires_at=expires_at, body=body)
    connection.execute(insert.on_conflict_do_nothing())


def find(connection: Connection, request_id: str | None) -> str | None:
    query = select(failures.c.body).where(failures.c.expires_at > time.time())
    if request_id is not None:
        query = query.where(failures.c.id == request_id)
    body: str | None = connection.scalar(query.order_by(failures.c.at.desc()).limit(1))
    return body


def delete_expired(connection: Connection) -> None:
    if connection.execute(delete(failures).where(failures.c.expires_at <= time.time())).rowcount:
        request_checkpoint(connection)
