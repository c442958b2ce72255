"""Erasing the data of revoked keys, in the database and at GigaChat. If it is interrupted, it can be run again."""

import time
from collections.abc import Sequence

from gateway.config.profiles import configured_profiles
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, GatewayError
from gateway.core.profile import Profile, ProviderKind
from gateway.handlers.native_gigachat import NativeGigaChat
from gateway.handlers.native_gigachat.files import FileStore
from gateway.store import erasure
from gateway.store.access_rows import ApiKey
from gateway.store.database import Database

_OBJECTS_PER_TRANSACTION = 200  # So that a running gateway does not wait long to write.
_REVOCATION_SECONDS = 4  # Until then, a request of a revoked key may still be running, and may store its response.


def erase_objects(database: Database, keys: Sequence[ApiKey]) -> int:
    """Returns the number of responses and conversations that were erased."""
    age = time.time() - max(key.revoked_at or 0 for key in keys)
    time.sleep(max(0, _REVOCATION_SECONDS - max(0, age)))
    ids = database.write_blocking(erasure.object_ids, [key.id for key in keys])
    for start in range(0, len(ids), _OBJECTS_PER_TRANSACTION):
        database.write_blocking(erasure.erase, ids[start : start + _OBJECTS_PER_TRANSACTION])
    return len(ids)


async def erase_files(environment: Environment, keys: Sequence[ApiKey]) -> tuple[int, list[str]]:
    """Returns the number of files that were deleted, and a message for each failure."""
    deleted, failures = 0, []
    # `/files` uses the first GigaChat route, but another may have been the first when a file was uploaded.
    for profile in configured_profiles(environment):
        if profile.kind is ProviderKind.GIGACHAT:
            try:
                count, errors = await _erase_route_files(profile, environment, keys)
            except (ConfigError, GatewayError) as error:
                count, errors = 0, [str(error)]
            deleted += count
            failures += [f"Route {profile.id}: {error}" for error in errors]
    return deleted, failures


async def _erase_route_files(
    profile: Profile, environment: Environment, keys: Sequence[ApiKey]
) -> tuple[int, list[str]]:
    handler = NativeGigaChat(profile, environment, None)
    deleted, errors = 0, []
    try:
        for key in keys:
            file_store = FileStore(f"{profile.base_url}/files", handler.call_non_model_endpoint, key.id)
            for file in await file_store.list_files():
                try:
                    await file_store.delete(file)
                    deleted += 1
                except GatewayError as error:
                    errors.append(f"file {file.id}: {error.message}")
    finally:
        await handler.close()
    return deleted, errors
