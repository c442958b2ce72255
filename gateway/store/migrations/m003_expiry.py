"""Each object and usage row gets its own expiry, so that a process with other settings cannot shorten it.

The column is null in older rows, and no row is rewritten here. Any command may run a migration, and it may not have the
settings of the gateway that wrote those rows. A gateway's cleanup task fills the column in later.
"""

from sqlalchemy import BigInteger, Column, Connection, Double, Index, MetaData

from gateway.store.migrations import m001_responses, m002_team

metadata = MetaData()

objects = m001_responses.objects.to_metadata(metadata)
objects.append_column(Column("expires_at", Double))

usage = m002_team.usage.to_metadata(metadata)
usage.append_column(Column("expires_at", BigInteger))  # In milliseconds, as `at` is.


def upgrade(connection: Connection) -> None:
    for table in (objects, usage):
        column_type = table.c.expires_at.type.compile(connection.dialect)
        connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN expires_at {column_type}")
        Index(f"{table.name}_by_expiry", table.c.expires_at).create(connection)
