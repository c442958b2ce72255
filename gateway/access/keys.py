"""`KeyCache`: all keys in memory, reloaded from the database about once a second."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from gateway.access.database_health import DatabaseErrorSuppressor
from gateway.core.ids import new_id
from gateway.store.access_rows import ApiKey, KeyPolicy
from gateway.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy import Connection

PREFIX = b"gwk_"
_POLL_INTERVAL = 1.0
_MIN_RELOAD_INTERVAL = 0.05  # All requests with unknown keys within this time share one query.


def new_secret() -> tuple[str, str]:
    """A secret and its digest."""
    secret = PREFIX.decode() + secrets.token_hex(24)
    return secret, _hash_secret(secret.encode())


def new_key(name: str, policy: KeyPolicy, expires_at: int | None = None) -> tuple[str, ApiKey]:
    """Return the secret and the row to store."""
    secret, digest = new_secret()
    return secret, ApiKey(
        id=new_id("key"), name=name, digest=digest, terms=policy, created_at=int(time.time()), expires_at=expires_at
    )


class KeyCache:
    def __init__(self, database: Database, on_change: Callable[[list[ApiKey]], None]) -> None:
        self.has_keys: bool | None = None  # Whether a key was ever made. None until that is known.
        self._database = database
        self._on_change = on_change
        self._digests: set[str] = set()
        self._version = 0
        self._database_health = DatabaseErrorSuppressor(
            "Known keys still work, and other keys are refused.", "Keys are checked against it again."
        )
        self._reload_requested = asyncio.Event()
        self._next_reload = asyncio.Event()

    def find(self, secret: bytes) -> str | None:
        """The secret's digest, if a key has it."""
        return digest if secret.startswith(PREFIX) and (digest := _hash_secret(secret)) in self._digests else None

    async def refresh(self) -> None:
        """Wait for a reload that starts after this call. Raise if the database cannot be read."""
        if self._database_health.error is None:
            self._reload_requested.set()
            await self._next_reload.wait()
        if error := self._database_health.error:
            raise error.with_traceback(None)

    async def run(self, *, immediately: bool) -> None:
        """Reload in a loop. Without `immediately`, start only when a request has a key that may be in the database."""
        if not immediately:
            await self._reload_requested.wait()
        while True:
            self._reload_requested.clear()
            reloaded, self._next_reload = self._next_reload, asyncio.Event()
            with self._database_health:
                await self._reload()
            reloaded.set()
            if self._database_health.error:  # Requests that came during this reload must not wait for another one.
                waiting, self._next_reload = self._next_reload, asyncio.Event()
                waiting.set()
            await asyncio.sleep(_MIN_RELOAD_INTERVAL)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._reload_requested.wait(), _POLL_INTERVAL)

    async def _reload(self) -> None:
        # If the file is missing there are no keys. Checking that costs one `stat`, and does not import SQLAlchemy.
        if self._database_exists() and (changed := await self._database.read(_read_keys_if_changed, self._version)):
            self._version, keys = changed
            self._digests = {digest for key in keys for digest in key.digests}
            self._on_change(keys)
        self.has_keys = bool(self.has_keys or self._digests)  # An emptied database must not open the gateway.

    def _database_exists(self) -> bool:
        try:
            return self._database.exists()
        except OSError:
            return True  # It may exist. Opening it will report the real error.


def _hash_secret(secret: bytes) -> str:
    # A secret has 192 random bits, so a slow hash would protect nothing more.
    return hashlib.sha256(secret).hexdigest()


def _read_keys_if_changed(connection: "Connection", known_version: int) -> tuple[int, list[ApiKey]] | None:
    from gateway.store import keys

    version = keys.version(connection)
    return None if version == known_version else (version, keys.list_all(connection))
