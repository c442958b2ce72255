"""Columns for updating a key's limits and rotating its secret."""

from sqlalchemy import BigInteger, Column, Connection, Integer, MetaData, Text, text
from sqlalchemy.schema import CreateColumn

from gateway.store.migrations import m002_team

_NEW_COLUMNS = (
    Column("revision", Integer, nullable=False, server_default=text("0")),  # Counts its updates and rotations.
    Column("previous_digest", Text),
    Column("previous_expires_at", BigInteger),
)

keys = m002_team.keys.to_metadata(MetaData())
for _column in _NEW_COLUMNS:
    keys.append_column(_column)


def upgrade(connection: Connection) -> None:
    for column in _NEW_COLUMNS:
        connection.execute(text(f"ALTER TABLE keys ADD COLUMN {CreateColumn(column).compile(connection)}"))
