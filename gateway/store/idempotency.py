"""Queries on idempotency keys. A claim expires unless it is renewed, so a dead process does not block its key."""

import os
import time

from sqlalchemy import Connection, delete, insert, select, update

from gateway.store.backends import upsert
from gateway.store.migrations.m001_responses import replays
from gateway.store.records import Claim

_TEST_WRITE_BYTES = 64 * 1024


class IdempotencyQueries:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def claim(self, key: bytes, fingerprint: bytes, claimant: str, lease: float) -> Claim | None:
        """Claim the key if it is free. Return the current claim, or None if it was released a moment ago."""
        now = time.time()
        self._connection.execute(delete(replays).where(replays.c.key == key, replays.c.expires_at < now))
        new_claim = {"key": key, "fingerprint": fingerprint, "claimant": claimant, "expires_at": now + lease}
        self._connection.execute(upsert(self._connection, replays).values(new_claim).on_conflict_do_nothing())
        columns = (replays.c[name] for name in Claim.__struct_fields__)
        row = self._connection.execute(select(*columns).where(replays.c.key == key)).first()
        return Claim(*row) if row else None

    def renew(self, key: bytes, claimant: str, lease: float) -> None:
        self._update_claim(key, claimant, expires_at=time.time() + lease)

    def save_reply(
        self, key: bytes, claimant: str, response_id: str, rules: str, reply: bytes, lifetime: float
    ) -> None:
        self._update_claim(
            key, claimant, object_id=response_id, rules=rules, reply=reply, expires_at=time.time() + lifetime
        )

    def release(self, key: bytes, claimant: str) -> None:
        self._connection.execute(delete(replays).filter_by(key=key, claimant=claimant, reply=None))

    def delete_expired(self) -> None:
        self._connection.execute(delete(replays).where(replays.c.expires_at < time.time()))

    def write_and_delete_test_row(self) -> None:
        """Write a row and delete it. It is as large as a usual response, so it fails on a disk that is nearly full."""
        key, filler = os.urandom(16), os.urandom(_TEST_WRITE_BYTES)
        self._connection.execute(insert(replays).values(key=key, fingerprint=filler, claimant="", expires_at=0))
        self._connection.execute(delete(replays).where(replays.c.key == key))

    def _update_claim(self, key: bytes, claimant: str, **values: object) -> None:
        self._connection.execute(update(replays).filter_by(key=key, claimant=claimant, reply=None).values(values))
