"""Removing the rows of deleted and expired objects. This only frees space: the API already does not return them."""

import asyncio

from gateway.core.context import OPERATOR
from gateway.store.errors import StoreError
from gateway.store.response_store import ResponseStore
from gateway.telemetry.log import log

_FIRST_DELAY = 60.0
_INTERVAL = 3600.0


async def run_cleanup(response_store: ResponseStore) -> None:
    if not response_store.database.settings.delete_expired:
        return
    await asyncio.sleep(_FIRST_DELAY)
    while True:
        try:
            if response_store.database.exists():
                await delete_expired(response_store)
        except StoreError as error:
            log.warning("Expired responses were not removed. %s", error.message)
        await asyncio.sleep(_INTERVAL)


async def delete_expired(response_store: ResponseStore) -> None:
    await response_store.write(OPERATOR, lambda store: store.replays.delete_expired())
    while await response_store.write(OPERATOR, lambda store: store.objects.set_missing_expiries()):
        pass
    while ids := await response_store.read(OPERATOR, lambda store: store.objects.find_purgeable_ids()):
        await purge(response_store, list(ids))


async def purge(response_store: ResponseStore, ids: list[str]) -> None:
    """Remove the objects in short transactions, so that requests can write in between."""
    while ids:
        ids = await response_store.write(OPERATOR, lambda store, batch: store.objects.purge(batch), ids)
