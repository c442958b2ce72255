"""The failed requests that `gateway explain` shows."""

from sqlalchemy import Column, Connection, Double, MetaData, Table, Text

metadata = MetaData()

failures = Table(
    "failures",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
    Column("expires_at", Double, nullable=False, index=True),
    Column("body", Text, nullable=False),  # A `FailureRecord` as JSON.
)


def upgrade(connection: Connection) -> None:
    metadata.create_all(connection)
