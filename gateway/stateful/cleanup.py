"""Freeing the space of what is deleted or has expired. Nothing depends on when it runs: what is gone never resolves."""

import asyncio

from gateway.core.context import OPERATOR
from gateway.store.errors import StoreError
from gateway.store.response_store import ResponseStore
from gateway.telemetry.log import log

_FIRST = 60.0
_EVERY = 3600.0


async def run_cleanup(archive: ResponseStore) -> None:
    if not archive.database.settings.sweeps:
        return
    await asyncio.sleep(_FIRST)
    while True:
        try:
            if archive.database.exists():
                await delete_expired(archive)
        except StoreError as error:
            log.warning("Expired responses were not removed. %s", error.message)
        await asyncio.sleep(_EVERY)


async def delete_expired(archive: ResponseStore) -> None:
    await archive.write(OPERATOR, lambda store: store.replays.sweep())
    while await archive.write(OPERATOR, lambda store: store.objects.set_missing_expiries()):
        pass
    while ids := await archive.read(OPERATOR, lambda store: store.objects.purgeable()):
        await purge(archive, list(ids))


async def purge(archive: ResponseStore, ids: list[str]) -> None:
    """In short transactions, between which requests have their turn."""
    while ids:
        ids = await archive.write(OPERATOR, lambda store, some: store.objects.purge(some), ids)
