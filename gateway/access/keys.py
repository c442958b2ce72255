"""`KeyCache`: every key, in memory, and no more than a second or so behind the database."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from gateway.access.database_health import DatabaseHealth
from gateway.core.ids import new_id
from gateway.store.access_rows import ApiKey, KeyPolicy
from gateway.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy import Connection

PREFIX = b"gwk_"
_POLL = 1.0
_LEAST_PAUSE = 0.05  # However many wrong keys come, they share one query in this time.


def new_secret() -> tuple[str, str]:
    """A secret and its digest."""
    secret = PREFIX.decode() + secrets.token_hex(24)
    return secret, _digest(secret.encode())


def new_key(name: str, terms: KeyPolicy, expires_at: int | None = None) -> tuple[str, ApiKey]:
    """The secret, and what is stored of it."""
    secret, digest = new_secret()
    return secret, ApiKey(
        id=new_id("key"), name=name, digest=digest, terms=terms, created_at=int(time.time()), expires_at=expires_at
    )


class KeyCache:
    def __init__(self, database: Database, on_change: Callable[[list[ApiKey]], None]) -> None:
        self.has_keys: bool | None = None  # Whether a key was ever made. None until that is known.
        self._database = database
        self._on_change = on_change
        self._digests: set[str] = set()
        self._edition = 0
        self._outage = DatabaseHealth(
            "Known keys still work, and any other is refused.", "Keys are checked against it again."
        )
        self._asked = asyncio.Event()
        self._next_look = asyncio.Event()

    def find(self, secret: bytes) -> str | None:
        """The secret's digest, if a key has it."""
        return digest if secret.startswith(PREFIX) and (digest := _digest(secret)) in self._digests else None

    async def refresh(self) -> None:
        """Returns after a look that began after the call. Raises if the database cannot be read."""
        if self._outage.error is None:
            self._asked.set()
            await self._next_look.wait()
        if error := self._outage.error:
            raise error.with_traceback(None)

    async def keep_fresh(self, *, at_once: bool) -> None:
        """Unless `at_once`, the database is left alone until someone comes with a key that may be in it."""
        if not at_once:
            await self._asked.wait()
        while True:
            self._asked.clear()
            look, self._next_look = self._next_look, asyncio.Event()
            with self._outage:
                await self._look()
            look.set()
            await asyncio.sleep(_LEAST_PAUSE)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), _POLL)

    async def _look(self) -> None:
        # With no file there is no key, which costs one `stat` to know, and no database library.
        if self._exists() and (news := await self._database.read(_news, self._edition)):
            self._edition, keys = news
            self._digests = {digest for key in keys for digest in key.digests}
            self._on_change(keys)
        self.has_keys = bool(self.has_keys or self._digests)  # A database that is emptied opens no door.

    def _exists(self) -> bool:
        try:
            return self._database.exists()
        except OSError:
            return True  # It may. Opening it will say what is wrong.


def _digest(secret: bytes) -> str:
    # A secret has 192 random bits, so a slow hash would protect nothing more.
    return hashlib.sha256(secret).hexdigest()


def _news(connection: "Connection", known: int) -> tuple[int, list[ApiKey]] | None:
    from gateway.store import keys

    edition = keys.version(connection)
    return None if edition == known else (edition, keys.list_all(connection))
