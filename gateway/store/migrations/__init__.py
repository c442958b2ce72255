"""Database migrations. Each module here is one migration, and they run in the order of their names.

To add tables, add a module such as `m099_example.py`. It needs no registration:

    metadata = MetaData()
    keys = Table("keys", metadata, Column("id", Text, primary_key=True), ...)

    def upgrade(connection: Connection) -> None:
        metadata.create_all(connection)

Queries import their tables from that module. Never change or rename a released migration: to change a table, add a
new one. No migration may rewrite the content of a stored response. The pending migrations run in one transaction and
under a lock, so two replicas may start together.
"""

import importlib
import pkgutil

from sqlalchemy import Column, Connection, MetaData, Table, Text, insert, inspect, select

from gateway.store.errors import StoreError

_applied = Table("migrations", MetaData(), Column("name", Text, primary_key=True))


def pending(connection: Connection) -> list[str]:
    known = {module.name for module in pkgutil.iter_modules(__path__)}
    applied = set(connection.scalars(select(_applied.c.name))) if inspect(connection).has_table(_applied.name) else ()
    if not known.issuperset(applied):
        cause = "a newer version of the gateway has changed it. Upgrade this gateway. The data is untouched."
        raise StoreError(cause, permanent=True)
    return sorted(known.difference(applied))


def migrate(connection: Connection) -> None:
    _applied.create(connection, checkfirst=True)
    for name in pending(connection):
        importlib.import_module(f"{__name__}.{name}").upgrade(connection)
        connection.execute(insert(_applied).values(name=name))
