"""Responses and conversations.

One that is deleted or has expired is gone from the API at once. Its items stay for as long as a descendant's history
needs them, and go with the last of those. A response's expiry is fixed when it is written. A conversation has none.
"""

import re
import time
from collections.abc import Sequence

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, case, delete, exists, select, text, update

from gateway.store.backends import request_checkpoint, upsert
from gateway.store.items import Items
from gateway.store.migrations.m001_responses import events, jobs, replays
from gateway.store.migrations.m003_expiry import objects
from gateway.store.records import CONVERSATION, NEVER, RESPONSE, NewResponse, Parent, StoredItem, StoredObject

_ID = re.compile(r"([a-z]+)_[0-9a-f]{32}")
_PURGES_A_TRANSACTION = 100  # So that a long chain does not keep other writers waiting.
_ROWS_A_QUERY = 1000
_MARKER_LIFETIME = 24 * 3600  # Longer than any reply runs.

_children = objects.alias("children")
_CHILDLESS = ~exists().where(_children.c.parent_id == objects.c.id)
_IS_CONVERSATION = objects.c.id.startswith(CONVERSATION)
# A row from before m003 has no expiry until `set_missing_expiries`. Till then the reader's retention only hides it.
_IS_LIVE = objects.c.body.is_not(None) & case(
    (objects.c.expires_at.is_(None), _IS_CONVERSATION | (objects.c.touched_at > bindparam("since"))),
    else_=objects.c.expires_at > bindparam("now"),
)
# The id is taken only by a marker from `delete_unstored`, which counts if the same owner left it.
# This is text because SQLAlchemy would compile an upsert again for each request.
_INSERT = text(
    "INSERT INTO objects (id, owner, parent_id, parent_size, size, body, touched_at, expires_at) "
    "VALUES (:id, :owner, :parent_id, :parent_size, :size, :body, :touched_at, :expires_at) "
    "ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, parent_id = excluded.parent_id, "
    "parent_size = excluded.parent_size, size = excluded.size, body = excluded.body, "
    "touched_at = excluded.touched_at, expires_at = excluded.expires_at "
    "WHERE objects.body IS NULL AND objects.owner <> excluded.owner"
)
_LOCK = select(objects.c.size).where(objects.c.id == bindparam("id")).with_for_update()
_FIND = (
    select(objects.c.body, objects.c.size, jobs.c.alive_until)
    .outerjoin_from(objects, jobs, jobs.c.object_id == objects.c.id)
    .where(objects.c.id == bindparam("id"), objects.c.owner == bindparam("owner"), _IS_LIVE)
)


class Objects:
    def __init__(self, connection: Connection, owner: str, retention: float | None, items: Items) -> None:
        self._connection = connection
        self._owner = owner
        self._items = items
        self._retention = min(retention or NEVER, NEVER)
        self._now = time.time()
        self._times = {"now": self._now, "since": self._now - self._retention}

    def find(self, kind: str, object_id: str, *, lock: bool = False) -> StoredObject | None:
        """Whoever changes an object, its items or its job locks it first."""
        if _kind_of(object_id) != kind:
            return None
        if lock:
            self._lock(object_id)
        row = self._connection.execute(_FIND, {"id": object_id, "owner": self._owner, **self._times}).first()
        return StoredObject(*row) if row else None

    def item_places(self, item_ids: Sequence[str]) -> dict[str, tuple[str, int]]:
        """Where each item was last stored, among the objects that are neither deleted nor expired."""
        return self._items.places(item_ids, _IS_LIVE, **self._times)

    def add_response(self, new: NewResponse, body: bytes, outputs: Sequence[StoredItem] = ()) -> bool:
        """False if it was deleted while it ran. Its parent, too, may have been deleted meanwhile."""
        parent, own = new.parent, [*new.inputs, *outputs]
        if parent and _kind_of(parent.id) == CONVERSATION:
            if not self.find(CONVERSATION, parent.id, lock=True):
                parent = None
        elif parent and ((size := self._lock(parent.id)) is None or size < parent.size):
            # The parent was purged while this turn ran, or only its deletion marker is left. Copy its history.
            parent, own = None, [*(replace(item, output=False) for item in new.inherited), *own]
        return self._add(new.id, body, own, self._now + self._retention, parent)

    def add_conversation(self, conversation_id: str, body: bytes, first: Sequence[StoredItem]) -> None:
        self._add(conversation_id, body, first, NEVER)

    def extend(self, object_id: str, found: StoredObject, new: Sequence[StoredItem], body: bytes | None = None) -> None:
        """`found` is the object, found under its lock."""
        self._items.add(object_id, found.size, new)
        values = {"size": found.size + len(new), "body": body or found.body, "touched_at": time.time()}
        self._connection.execute(update(objects).where(objects.c.id == object_id).values(values))

    def delete(self, object_id: str) -> list[str]:
        """Gives what `purge` gives."""
        for table in (jobs, events, replays):
            self._connection.execute(delete(table).where(table.c.object_id == object_id))
        self._connection.execute(update(objects).where(objects.c.id == object_id).values(body=None, expires_at=0))
        request_checkpoint(self._connection)
        return self.purge([object_id])

    def delete_unstored(self, response_id: str) -> bool:
        """Leaves a marker, so that no process stores a response that is still running. False if the id is taken."""
        if _kind_of(response_id) != RESPONSE:
            return False
        marker = upsert(self._connection, objects).values(
            id=response_id, owner=self._owner, size=0, touched_at=self._now, expires_at=self._now + _MARKER_LIFETIME
        )
        return self._connection.scalar(marker.on_conflict_do_nothing().returning(objects.c.id)) is not None

    def purge(self, ids: Sequence[str]) -> list[str]:
        """Removes those that are gone and childless, and then such ancestors. Gives the ids to go on with."""
        left = list(ids)
        is_gone = objects.c.body.is_(None) | (objects.c.expires_at <= self._now)
        for _ in range(_PURGES_A_TRANSACTION):
            if not left:
                break
            self._lock(object_id := left.pop())
            removal = delete(objects).where(objects.c.id == object_id, is_gone, _CHILDLESS)
            if parent_id := self._connection.scalar(removal.returning(objects.c.parent_id)):
                left.append(parent_id)
        if not left:
            request_checkpoint(self._connection)
        return left

    def purgeable(self) -> Sequence[str]:
        """Some of those that `purge` would remove, whoever owns them."""
        query = select(objects.c.id).where(objects.c.expires_at <= self._now, _CHILDLESS)
        return self._connection.scalars(query.limit(_ROWS_A_QUERY)).all()

    def set_missing_expiries(self) -> int:
        """Applies this process's retention to some rows from before m003, whoever owns them. Tells how many."""
        missing = objects.c.expires_at.is_(None)
        expiry = case(
            (objects.c.body.is_(None), 0.0),
            (_IS_CONVERSATION, float(NEVER)),
            else_=objects.c.touched_at + self._retention,
        )
        some = objects.c.id.in_(select(objects.c.id).where(missing).limit(_ROWS_A_QUERY))
        return self._connection.execute(update(objects).where(some, missing).values(expires_at=expiry)).rowcount

    def _lock(self, object_id: str) -> int | None:
        """Returns the object's size, or None if it has no row."""
        size: int | None = self._connection.scalar(_LOCK, {"id": object_id})
        return size

    def _add(
        self, object_id: str, body: bytes, own: Sequence[StoredItem], expires_at: float, parent: Parent | None = None
    ) -> bool:
        row = {
            "id": object_id,
            "owner": self._owner,
            "parent_id": parent and parent.id,
            "parent_size": parent and parent.size,
            "size": len(own),
            "body": body,
            "touched_at": time.time(),
            "expires_at": expires_at,
        }
        if not self._connection.execute(_INSERT, row).rowcount:
            return False
        self._items.add(object_id, 0, own)
        return True


def _kind_of(object_id: str) -> str | None:
    return shape[1] if (shape := _ID.fullmatch(object_id)) else None
