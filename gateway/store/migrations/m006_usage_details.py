"""A usage row names the pool's member that served it, and the model, tool or path that was refused."""

from sqlalchemy import Column, Connection, MetaData, Text

from gateway.store.migrations import m002_team

_NEW_COLUMNS = ("member", "refused")

usage = m002_team.usage.to_metadata(MetaData())
for _name in _NEW_COLUMNS:
    usage.append_column(Column(_name, Text))


def upgrade(connection: Connection) -> None:
    for name in _NEW_COLUMNS:
        connection.exec_driver_sql(f"ALTER TABLE usage ADD COLUMN {name} TEXT")
