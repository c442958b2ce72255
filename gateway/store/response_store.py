"""`ResponseStore`: runs queries on stored responses. They are imported on first use, off the event loop."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from gateway.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy import Connection

P = ParamSpec("P")
T = TypeVar("T")


class OwnerQueries:
    """The queries of one owner. They do not see the objects of other owners."""

    def __init__(self, connection: "Connection", owner: str, retention: float | None) -> None:
        from gateway.store.idempotency import IdempotencyQueries
        from gateway.store.items import Items
        from gateway.store.jobs import Jobs
        from gateway.store.objects import Objects

        self.items = Items(connection, owner)
        self.objects = Objects(connection, owner, retention, self.items)
        self.jobs = Jobs(connection)
        self.replays = IdempotencyQueries(connection)


class ResponseStore:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._retention = database.settings.retention

    async def read(
        self, owner: str, work: Callable[Concatenate[OwnerQueries, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.database.read(
            lambda connection: work(OwnerQueries(connection, owner, self._retention), *args, **kwargs)
        )

    async def write(
        self, owner: str, work: Callable[Concatenate[OwnerQueries, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.database.write(
            lambda connection: work(OwnerQueries(connection, owner, self._retention), *args, **kwargs)
        )
