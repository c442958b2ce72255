"""The schema, as the steps that built it. Each module here is one step, and they run in the order of their names.

To add tables, add a module such as `m002_keys.py`; nothing else needs to know of it:

    metadata = MetaData()
    keys = Table("keys", metadata, Column("id", Text, primary_key=True), ...)

    def upgrade(connection: Connection) -> None:
        metadata.create_all(connection)

Queries import their tables from that module. Once released, a step is never edited or renamed: to change a table, add a
step that alters it. No step may rewrite the content of a stored response. The steps that a database lacks run in one
transaction and under a lock, so two replicas may start together.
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
        cause = "a newer version of the gateway has changed it. Upgrade this one; the data is untouched."
        raise StoreError(cause, permanent=True)
    return sorted(known.difference(applied))


def migrate(connection: Connection) -> None:
    _applied.create(connection, checkfirst=True)
    for name in pending(connection):
        importlib.import_module(f"{__name__}.{name}").upgrade(connection)
        connection.execute(insert(_applied).values(name=name))
