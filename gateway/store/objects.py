"""Responses and conversations.

A deleted or expired object disappears from the API at once. Its items stay while a later response has them in its
history, and are removed with the last such response. A response's expiry is fixed when it is written. A conversation
never expires.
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
_PURGES_PER_TRANSACTION = 100  # So that a long chain does not keep other writers waiting.
_ROWS_PER_QUERY = 1000
_MARKER_LIFETIME = 24 * 3600  # Longer than any reply runs.

_children = objects.alias("children")
_CHILDLESS = ~exists().where(_children.c.parent_id == objects.c.id)
_IS_CONVERSATION = objects.c.id.startswith(CONVERSATION)
# A row from before m003 has no expiry until `set_missing_expiries`. Until then, this process's retention
# hides the row, but does not delete it.
_IS_LIVE = objects.c.body.is_not(None) & case(
    (objects.c.expires_at.is_(None), _IS_CONVERSATION | (objects.c.touched_at > bindparam("since"))),
    else_=objects.c.expires_at > bindparam("now"),
)
# The id can exist only as a marker from `mark_unstored_as_deleted`. It prevents the insert if it lists this owner.
# This is SQL text because SQLAlchemy would compile an upsert again for each request.
_INSERT = text(
    "INSERT INTO objects (id, owner, parent_id, parent_size, size, body, touched_at, expires_at) "
    "VALUES (:id, :owner, :parent_id, :parent_size, :size, :body, :touched_at, :expires_at) "
    "ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, parent_id = excluded.parent_id, "
    "parent_size = excluded.parent_size, size = excluded.size, body = excluded.body, "
    "touched_at = excluded.touched_at, expires_at = excluded.expires_at "
    "WHERE objects.body IS NULL AND ' ' || objects.owner || ' ' NOT LIKE '% ' || excluded.owner || ' %'"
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
        """Pass `lock` before you change an object, its items or its job."""
        if _kind_from_id(object_id) != kind:
            return None
        if lock:
            self._lock_and_get_size(object_id)
        row = self._connection.execute(_FIND, {"id": object_id, "owner": self._owner, **self._times}).first()
        return StoredObject(*row) if row else None

    def locate_items(self, item_ids: Sequence[str]) -> dict[str, tuple[str, int]]:
        """Where each item was last stored, among the objects that are neither deleted nor expired."""
        return self._items.locate(item_ids, _IS_LIVE, **self._times)

    def add_response(self, new: NewResponse, body: bytes, outputs: Sequence[StoredItem] = ()) -> bool:
        """Return False if the response was deleted while it ran. Its parent may also have been deleted meanwhile."""
        parent, own_items = new.parent, [*new.inputs, *outputs]
        if parent and _kind_from_id(parent.id) == CONVERSATION:
            if not self.find(CONVERSATION, parent.id, lock=True):
                parent = None
        elif parent and ((size := self._lock_and_get_size(parent.id)) is None or size < parent.size):
            # The parent was purged while this turn ran, or only its deletion marker is left. Copy its history.
            parent, own_items = None, [*(replace(item, output=False) for item in new.inherited), *own_items]
        return self._insert_object(new.id, body, own_items, self._now + self._retention, parent)

    def add_conversation(self, conversation_id: str, body: bytes, first_items: Sequence[StoredItem]) -> None:
        self._insert_object(conversation_id, body, first_items, NEVER)

    def extend(self, object_id: str, found: StoredObject, new: Sequence[StoredItem], body: bytes | None = None) -> None:
        """Append items, and optionally replace the body. `found` must come from `find` with `lock`."""
        self._items.add(object_id, found.size, new)
        values = {"size": found.size + len(new), "body": body or found.body, "touched_at": time.time()}
        self._connection.execute(update(objects).where(objects.c.id == object_id).values(values))

    def delete(self, object_id: str) -> list[str]:
        """Return the ids that remain to be purged."""
        for table in (jobs, events, replays):
            self._connection.execute(delete(table).where(table.c.object_id == object_id))
        self._connection.execute(update(objects).where(objects.c.id == object_id).values(body=None, expires_at=0))
        request_checkpoint(self._connection)
        return self.purge([object_id])

    def mark_unstored_as_deleted(self, response_id: str) -> bool:
        """Write a marker, so that no process stores this response when it ends.

        Return False if the response is stored, or this owner has already deleted it. The response's owner is not known
        yet, so a marker's `owner` lists everyone who asked, separated by spaces.
        """
        if _kind_from_id(response_id) != RESPONSE:
            return False
        marker = upsert(self._connection, objects).values(
            id=response_id, owner=self._owner, size=0, touched_at=self._now, expires_at=self._now + _MARKER_LIFETIME
        )
        is_marker = objects.c.body.is_(None) & (objects.c.expires_at > 0)
        marker = marker.on_conflict_do_update(
            index_elements=[objects.c.id],
            set_={"owner": objects.c.owner + f" {self._owner}", "expires_at": self._now + _MARKER_LIFETIME},
            where=is_marker & ~(" " + objects.c.owner + " ").contains(f" {self._owner} "),
        )
        return self._connection.scalar(marker.returning(objects.c.id)) is not None

    def purge(self, ids: Sequence[str]) -> list[str]:
        """Remove deleted or expired objects that have no children, then such ancestors. Return the remaining ids."""
        remaining = list(ids)
        is_deleted_or_expired = objects.c.body.is_(None) | (objects.c.expires_at <= self._now)
        for _ in range(_PURGES_PER_TRANSACTION):
            if not remaining:
                break
            self._lock_and_get_size(object_id := remaining.pop())
            removal = delete(objects).where(objects.c.id == object_id, is_deleted_or_expired, _CHILDLESS)
            if parent_id := self._connection.scalar(removal.returning(objects.c.parent_id)):
                remaining.append(parent_id)
        if not remaining:
            request_checkpoint(self._connection)
        return remaining

    def find_purgeable_ids(self) -> Sequence[str]:
        """One batch of the ids that `purge` would remove, of all owners."""
        query = select(objects.c.id).where(objects.c.expires_at <= self._now, _CHILDLESS)
        return self._connection.scalars(query.limit(_ROWS_PER_QUERY)).all()

    def set_missing_expiries(self) -> int:
        """Apply this process's retention to one batch of rows from before m003, of all owners. Return their number."""
        missing = objects.c.expires_at.is_(None)
        expiry = case(
            (objects.c.body.is_(None), 0.0),
            (_IS_CONVERSATION, float(NEVER)),
            else_=objects.c.touched_at + self._retention,
        )
        in_batch = objects.c.id.in_(select(objects.c.id).where(missing).limit(_ROWS_PER_QUERY))
        return self._connection.execute(update(objects).where(in_batch, missing).values(expires_at=expiry)).rowcount

    def _lock_and_get_size(self, object_id: str) -> int | None:
        """Return the object's size, or None if it has no row."""
        size: int | None = self._connection.scalar(_LOCK, {"id": object_id})
        return size

    def _insert_object(
        self,
        object_id: str,
        body: bytes,
        own_items: Sequence[StoredItem],
        expires_at: float,
        parent: Parent | None = None,
    ) -> bool:
        row = {
            "id": object_id,
            "owner": self._owner,
            "parent_id": parent and parent.id,
            "parent_size": parent and parent.size,
            "size": len(own_items),
            "body": body,
            "touched_at": time.time(),
            "expires_at": expires_at,
        }
        if not self._connection.execute(_INSERT, row).rowcount:
            return False
        self._items.add(object_id, 0, own_items)
        return True


def _kind_from_id(object_id: str) -> str | None:
    return matched[1] if (matched := _ID.fullmatch(object_id)) else None
