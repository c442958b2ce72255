"""Responses and conversations.

One that is deleted or has expired is gone from the API at once. Its items stay for as long as a descendant's history
needs them, and go with the last of those.
"""

import re
import time
from collections.abc import Sequence

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete, exists, insert, select, update

from gateway.store.items import Items
from gateway.store.migrations.m001_responses import events, jobs, objects, replays
from gateway.store.records import Found, NewResponse, StoredItem

_ID = re.compile(r"([a-z]+)_[0-9a-f]{32}")
_PURGES_A_TRANSACTION = 100  # So that a long chain does not keep other writers waiting.

_children = objects.alias("children")
_CHILDLESS = ~exists().where(_children.c.parent_id == objects.c.id)
_INSERT = insert(objects)
_LOCK = select(objects.c.size).where(objects.c.id == bindparam("id")).with_for_update()
_FIND = (
    select(objects.c.body, objects.c.size, jobs.c.alive_until)
    .outerjoin_from(objects, jobs)
    .where(objects.c.id == bindparam("id"), objects.c.owner == bindparam("owner"))
    .where(objects.c.body.is_not(None), objects.c.touched_at > bindparam("since"))
)


class Objects:
    def __init__(self, connection: Connection, owner: str, retention: float | None, items: Items) -> None:
        self.since = time.time() - retention if retention else 0.0  # What was last touched before this has expired.
        self._connection = connection
        self._owner = owner
        self._items = items

    def find(self, kind: str, object_id: str, *, lock: bool = False) -> Found | None:
        """Whoever changes an object, its items or its job locks it first."""
        shape = _ID.fullmatch(object_id)
        if not shape or shape[1] != kind:
            return None
        if lock:
            self._lock(object_id)
        row = self._connection.execute(_FIND, {"id": object_id, "owner": self._owner, "since": self.since}).first()
        return Found(*row) if row else None

    def add_response(self, new: NewResponse, body: bytes, outputs: Sequence[StoredItem] = ()) -> None:
        # The parent may have been deleted while the model was at work.
        if new.parent and self._lock(new.parent.id):
            self._add(new.id, body, [*new.inputs, *outputs], parent_id=new.parent.id, parent_size=new.parent.size)
        else:
            self._add(new.id, body, [*(replace(item, output=False) for item in new.inherited), *new.inputs, *outputs])

    def add_conversation(self, conversation_id: str, body: bytes, first: Sequence[StoredItem]) -> None:
        self._add(conversation_id, body, first)

    def extend(self, object_id: str, found: Found, new: Sequence[StoredItem], body: bytes | None = None) -> None:
        """`found` is the object, found under its lock."""
        self._items.add(object_id, found.size, new)
        values = {"size": found.size + len(new), "body": body or found.body, "touched_at": time.time()}
        self._connection.execute(update(objects).where(objects.c.id == object_id).values(values))

    def delete(self, object_id: str) -> list[str]:
        """Gives what `purge` gives."""
        for table in (jobs, events, replays):
            self._connection.execute(delete(table).where(table.c.object_id == object_id))
        # With that time it has expired, whatever the retention.
        self._connection.execute(update(objects).where(objects.c.id == object_id).values(body=None, touched_at=-1))
        return self.purge([object_id])

    def purge(self, ids: Sequence[str]) -> list[str]:
        """Removes those that are gone and childless, and then such ancestors. Gives the ids to go on with."""
        left = list(ids)
        for _ in range(_PURGES_A_TRANSACTION):
            if not left:
                break
            self._lock(object_id := left.pop())
            removal = delete(objects).where(objects.c.id == object_id, objects.c.touched_at <= self.since, _CHILDLESS)
            if parent_id := self._connection.scalar(removal.returning(objects.c.parent_id)):
                left.append(parent_id)
        return left

    def purgeable(self) -> Sequence[str]:
        """Some of those that `purge` would remove, whoever owns them."""
        query = select(objects.c.id).where(objects.c.touched_at <= self.since, _CHILDLESS)
        return self._connection.scalars(query.limit(1000)).all()

    def _lock(self, object_id: str) -> bool:
        """Says whether it is there."""
        return self._connection.scalar(_LOCK, {"id": object_id}) is not None

    def _add(self, object_id: str, body: bytes, own: Sequence[StoredItem], **parent: object) -> None:
        row = {"id": object_id, "owner": self._owner, "size": len(own), "body": body, "touched_at": time.time()}
        self._connection.execute(_INSERT, row | parent)
        self._items.add(object_id, 0, own)
