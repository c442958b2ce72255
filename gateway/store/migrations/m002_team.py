"""Keys, the usage log, and the counters of each process."""

from sqlalchemy import BigInteger, Column, Connection, Double, Index, Integer, MetaData, Table, Text, text

metadata = MetaData()

_NOT_REVOKED = text("revoked_at IS NULL")

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("terms", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger),
    Column("revoked_at", BigInteger),
    Column("spent", BigInteger, nullable=False),
    Column("spent_since", BigInteger, nullable=False),
    Index("keys_by_name", "name", unique=True, sqlite_where=_NOT_REVOKED, postgresql_where=_NOT_REVOKED),
)

# Its one index serves every query by time, and grows only at its end.
usage = Table(
    "usage",
    metadata,
    Column("at", BigInteger, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("key", Text),
    Column("endpoint", Text, nullable=False),
    Column("alias", Text),
    Column("route", Text),
    Column("handler", Text),
    Column("status", Integer, nullable=False),
    Column("finish", Text),
    Column("error", Text),
    Column("message", Text),
    Column("input_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("reasoning_tokens", BigInteger),
    Column("cost", Double),
    Column("tools", Text),
    Column("rules", Text),
    Column("tool_content", Text),
    Column("queued_ms", BigInteger),
    Column("first_token_ms", BigInteger),
    Column("total_ms", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

processes = Table(
    "processes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("alive_until", Double, nullable=False),
    Column("tally", Text, nullable=False),
)


def upgrade(connection: Connection) -> None:
    metadata.create_all(connection)
