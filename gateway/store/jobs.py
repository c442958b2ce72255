"""Background jobs and their events. The caller must first find the response, and lock it before a write."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, delete, func, insert, select, update

from gateway.store.migrations.m001_responses import events, jobs

_BATCHES_PER_READ = 200


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, response_id: str, lease: float) -> None:
        self._connection.execute(insert(jobs).values(object_id=response_id, alive_until=time.time() + lease))

    def renew(self, response_id: str, lease: float) -> None:
        self._connection.execute(update(jobs).filter_by(object_id=response_id).values(alive_until=time.time() + lease))

    def remove(self, response_id: str) -> None:
        self._connection.execute(delete(jobs).filter_by(object_id=response_id))

    def add_events(self, response_id: str, last: int, batch: bytes) -> None:
        self._connection.execute(insert(events).values(object_id=response_id, last=last, body=batch))

    def last_event(self, response_id: str) -> int | None:
        """The last event's sequence number. None if the response is not a background response."""
        last: int | None = self._connection.scalar(select(func.max(events.c.last)).filter_by(object_id=response_id))
        return last

    def events_after(self, response_id: str, number: int) -> Sequence[bytes]:
        """The batches with events after `number`. The first batch may also contain earlier events."""
        query = select(events.c.body).where(events.c.object_id == response_id, events.c.last > number)
        return self._connection.scalars(query.order_by(events.c.last).limit(_BATCHES_PER_READ)).all()
