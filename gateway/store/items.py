"""The items of responses and conversations. The caller must first find their object, which checks its owner."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Select, bindparam, delete, false, insert, literal_column, or_, select

from gateway.core.ids import new_id
from gateway.store.backends import request_checkpoint
from gateway.store.migrations.m001_responses import items
from gateway.store.migrations.m003_expiry import objects
from gateway.store.records import StoredItem

_KEYS_PER_QUERY = 500
_INSERT = insert(items)


def _build_ancestor_items_query() -> Select[bytes, bool]:
    first: Select[Any, Any, Any, Any, Any] = select(
        objects.c.id,
        objects.c.size.label("seen"),
        objects.c.parent_id,
        objects.c.parent_size,
        literal_column("0").label("age"),
    )
    ancestors = first.where(objects.c.id == bindparam("id")).cte("ancestors", recursive=True)
    parents = select(
        objects.c.id, ancestors.c.parent_size, objects.c.parent_id, objects.c.parent_size, ancestors.c.age + 1
    )
    ancestors = ancestors.union_all(parents.where(objects.c.id == ancestors.c.parent_id))
    return (
        select(items.c.body, items.c.output)
        .join_from(ancestors, items, (items.c.object_id == ancestors.c.id) & (items.c.position < ancestors.c.seen))
        .order_by(ancestors.c.age.desc(), items.c.position)
    )


_CHAIN = _build_ancestor_items_query()
_CHAIN_WITH_LOCATIONS = _CHAIN.add_columns(items.c.object_id, items.c.position)


class Items:
    def __init__(self, connection: Connection, owner: str) -> None:
        self._connection = connection
        self._owner = owner

    def chain(self, object_id: str) -> Iterable[tuple[bytes, bool]]:
        """The items of an object and of all its ancestors, oldest first, with their `output` flags, in one query."""
        return self._connection.execute(_CHAIN, {"id": object_id})

    def chain_with_locations(self, object_id: str) -> Iterable[tuple[bytes, bool, str, int]]:
        """Like `chain`, with the object and the position of each item."""
        return self._connection.execute(_CHAIN_WITH_LOCATIONS, {"id": object_id})

    def at(self, locations: Sequence[tuple[str, int]]) -> list[bytes]:
        """The items at these objects and positions, in that order. Deleted items are left out."""
        positions: dict[str, list[int]] = {}
        for object_id, position in locations:
            positions.setdefault(object_id, []).append(position)
        conditions = ((items.c.object_id == each) & items.c.position.in_(positions[each]) for each in positions)
        query = select(items.c.object_id, items.c.position, items.c.body).where(or_(false(), *conditions))
        bodies = {(object_id, position): body for object_id, position, body in self._connection.execute(query)}
        return [bodies[location] for location in locations if location in bodies]

    def outputs(self, response_id: str) -> Sequence[bytes]:
        query = select(items.c.body).where(items.c.object_id == response_id, items.c.output)
        return self._connection.scalars(query.order_by(items.c.position)).all()

    def add(self, object_id: str, position: int, new_items: Sequence[StoredItem]) -> None:
        rows = [
            {
                "object_id": object_id,
                "position": item_position,
                "key": self._hash_item_id(each.id),
                "output": each.output,
                "body": each.body,
            }
            for item_position, each in enumerate(new_items, position)
        ]
        if rows:
            self._connection.execute(_INSERT, rows)

    def with_unique_ids(self, object_id: str, new_items: Sequence[StoredItem]) -> list[StoredItem]:
        """A list is paged by id, so an item whose id is already in the list gets a new id."""
        taken = self.locate([each.id for each in new_items], items.c.object_id == object_id)
        return [_with_new_id(each) if each.id in taken else each for each in new_items]

    def position(self, object_id: str, item_id: str) -> int | None:
        query = select(items.c.position).where(
            items.c.key == self._hash_item_id(item_id), items.c.object_id == object_id
        )
        position: int | None = self._connection.scalar(query)
        return position

    def get(self, object_id: str, position: int) -> bytes:
        query = select(items.c.body).where(items.c.object_id == object_id, items.c.position == position)
        body: bytes = self._connection.scalars(query).one()
        return body

    def page(self, object_id: str, after: int | None, limit: int, *, newest_first: bool) -> Sequence[bytes]:
        query = select(items.c.body).where(items.c.object_id == object_id).limit(limit)
        if after is not None:
            query = query.where(items.c.position < after if newest_first else items.c.position > after)
        order = items.c.position.desc() if newest_first else items.c.position
        return self._connection.scalars(query.order_by(order)).all()

    def remove(self, object_id: str, position: int) -> None:
        self._connection.execute(delete(items).where(items.c.object_id == object_id, items.c.position == position))
        request_checkpoint(self._connection)

    def locate(
        self, ids: Sequence[str], condition: ColumnElement[bool], **parameters: float
    ) -> dict[str, tuple[str, int]]:
        """For each id, the object and position where it was last stored, among the objects that meet `condition`."""
        by_key = {self._hash_item_id(item_id): item_id for item_id in ids}
        query = select(items.c.key, items.c.object_id, items.c.position)
        query = query.join(objects, objects.c.id == items.c.object_id).order_by(objects.c.touched_at)
        return {
            by_key[key]: (object_id, position)
            for batch in _split_into_batches(by_key)
            for key, object_id, position in self._connection.execute(
                query.where(condition, items.c.key.in_(batch)), parameters
            )
        }

    def _hash_item_id(self, item_id: str) -> bytes:
        return hashlib.sha256(msgspec.json.encode([self._owner, item_id])).digest()[:16]


def _split_into_batches(keys: Iterable[bytes]) -> Iterator[list[bytes]]:
    remaining = iter(keys)
    while batch := list(islice(remaining, _KEYS_PER_QUERY)):
        yield batch


def _with_new_id(item: StoredItem) -> StoredItem:
    item_id = new_id("item")
    return StoredItem(item_id, msgspec.json.encode({**msgspec.json.decode(item.body), "id": item_id}), item.output)
