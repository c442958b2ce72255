"""Responses, conversations, background jobs and the replies kept under an Idempotency-Key.

Every `body` is JSON in the shapes of the public API. It is bytes to the database, since PostgreSQL's text and JSON
types refuse a NUL. Times are seconds since the epoch.
"""

from sqlalchemy import Boolean, Column, Connection, Double, ForeignKey, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()


def _part_of_an_object(name: str, *, primary_key: bool = True) -> Column[str]:
    key = ForeignKey("objects.id", ondelete="CASCADE")
    return Column(name, Text, key, primary_key=primary_key, index=not primary_key)


# A response or a conversation. A response's parent is the response that it continued, or its conversation.
objects = Table(
    "objects",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("parent_id", Text, ForeignKey("objects.id"), index=True),
    Column("parent_size", Integer),  # The parent's size when it was read, since a conversation grows later.
    Column("size", Integer, nullable=False),  # The position of its next item.
    Column("body", LargeBinary),  # Without its items. Null once deleted, while a descendant needs the items.
    Column("touched_at", Double, nullable=False, index=True),
)

items = Table(
    "items",
    metadata,
    _part_of_an_object("object_id"),
    Column("position", Integer, primary_key=True),
    Column("key", LargeBinary, nullable=False, index=True),  # A digest of its owner and its id, which may be any text.
    Column("output", Boolean, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# A background response has a row here for as long as it runs.
jobs = Table("jobs", metadata, _part_of_an_object("object_id"), Column("alive_until", Double, nullable=False))

events = Table(
    "events",
    metadata,
    _part_of_an_object("object_id"),
    Column("last", Integer, primary_key=True),  # The sequence number of the last event in the batch.
    Column("body", LargeBinary, nullable=False),
)

replays = Table(
    "replays",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("fingerprint", LargeBinary, nullable=False),
    Column("claimant", Text, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
    _part_of_an_object("object_id", primary_key=False),
    Column("rules", Text),
    Column("reply", LargeBinary),  # As it was sent. Null while the request is running.
)


def upgrade(connection: Connection) -> None:
    metadata.create_all(connection)
