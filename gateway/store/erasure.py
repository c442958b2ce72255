"""The queries that erase all the responses and conversations of one owner."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, select, update

from gateway.store.migrations.m001_responses import objects


def object_ids(connection: Connection, owners: Sequence[str]) -> Sequence[str]:
    return connection.scalars(select(objects.c.id).where(objects.c.owner.in_(owners))).all()


def erase(connection: Connection, ids: Sequence[str]) -> None:
    """Also deletes their items, jobs, events and replays. A child has the same owner, so the caller erases it too."""
    connection.execute(update(objects).where(objects.c.parent_id.in_(ids)).values(parent_id=None))
    connection.execute(delete(objects).where(objects.c.id.in_(ids)))
