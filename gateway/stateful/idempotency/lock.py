"""An `Idempotency-Key` in the database, where other replicas and restarted processes find it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError, invalid
from gateway.core.rules import RULES
from gateway.stateful.background.jobs import LEASE
from gateway.stateful.idempotency.buffer import ReplyBuffer
from gateway.store.errors import StoreError
from gateway.store.records import RESPONSE
from gateway.store.response_store import OwnerQueries, ResponseStore

HEADER = "Idempotency-Key"
LIFETIME = 24 * 3600

_POLL_INTERVAL = 0.1


class IdempotencyLock:
    def __init__(self, response_store: ResponseStore, context: RequestContext, key: bytes, fingerprint: bytes) -> None:
        self._response_store = response_store
        self._context = context
        self._key = key
        self._fingerprint = fingerprint
        self._renewing: asyncio.Task[None] | None = None
        self._may_hold_key = True

    async def acquire(self, buffer: ReplyBuffer) -> bytes | None:
        """Wait until this request holds the key and return None, or return the reply that another request saved."""
        while True:
            try:
                claim = await self._response_store.write(
                    self._context.owner,
                    lambda store: store.replays.claim(self._key, self._fingerprint, self._context.id, LEASE),
                )
            except StoreError:
                self._may_hold_key = False  # A release would make the client wait for a second timeout.
                raise
            if claim and claim.claimant == self._context.id:
                self._renewing = asyncio.create_task(self._renew_lease_regularly())
                return None
            if claim and (claim.reply or claim.fingerprint != self._fingerprint):
                self._may_hold_key = False
                if claim.fingerprint != self._fingerprint:
                    raise conflict()
                buffer.rules = tuple(RULES[name] for name in (claim.rules or "").split() if name in RULES)
                return claim.reply
            await asyncio.sleep(_POLL_INTERVAL)

    async def save_reply(self, response_id: str, reply: bytes) -> None:
        rules = " ".join(rule.id for rule in self._context.rules)
        # The reply is not kept longer than its response.
        lifetime = min(LIFETIME, self._response_store.database.settings.retention or LIFETIME)

        def write(store: OwnerQueries) -> None:
            if store.objects.find(RESPONSE, response_id, lock=True):
                store.replays.save_reply(self._key, self._context.id, response_id, rules, reply, lifetime)

        # The response is already stored, so send it to the client even if this write fails.
        with suppress(StoreError):
            await self._response_store.write(self._context.owner, write)
            self._may_hold_key = False

    async def close(self) -> None:
        if self._renewing:
            self._renewing.cancel()
            self._renewing = None  # The cancelled task's traceback refers to `self`: avoid a reference cycle.
        if self._may_hold_key:
            await self._write_ignoring_errors(lambda store: store.replays.release(self._key, self._context.id))

    async def _renew_lease_regularly(self) -> None:
        while True:
            await asyncio.sleep(LEASE / 3)
            await self._write_ignoring_errors(lambda store: store.replays.renew(self._key, self._context.id, LEASE))

    async def _write_ignoring_errors(self, work: Callable[[OwnerQueries], None]) -> None:
        with suppress(StoreError):  # The claim then expires by itself.
            await self._response_store.write(self._context.owner, work)


def conflict() -> GatewayError:
    return invalid(HEADER, "This key was used with another request. Give each request a key of its own.")
