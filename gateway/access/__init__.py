"""Running the gateway for many: who is calling, what they may do, and what they used.

Nothing here loads the database library until there is something to read or to write.
"""

import asyncio
import hmac
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from gateway.access.callers import AnonymousCaller, Caller, KeyCaller, wrong_key
from gateway.access.keys import PREFIX, KeyCache
from gateway.access.limits.shared import SharedLimits, SharedSlots
from gateway.access.usage.log import UsageLog
from gateway.core.environment import Environment
from gateway.core.settings import Settings
from gateway.core.variables import Var
from gateway.routing.route import Route
from gateway.routing.table import RouteTable
from gateway.store.access_rows import ApiKey
from gateway.store.database import Database
from gateway.transport.guard import is_loopback


class AccessControl:
    def __init__(self, settings: Settings, environment: Environment, database: Database, routes: RouteTable) -> None:
        self.environment = environment
        self.usage = UsageLog(database, environment)
        self.shared_limits = SharedLimits(
            database,
            expected=settings.workers > 1 or bool(database.settings.url),
            lease=Var.GATEWAY_LEASE_SECONDS.read(environment),
        )
        self.key_cache = KeyCache(database, self._learn)
        self.keyless = AnonymousCaller(self.usage, self.key_cache)
        self._operator = Caller(self.usage)
        self._holders: dict[str, KeyCaller] = {}  # By the digest of a secret.
        self._routes = routes
        self._api_key = settings.api_key.encode() if settings.api_key else None
        # Beyond loopback, a database that has lost its keys must not open the gateway to everyone.
        self._may_be_keyless = not self._api_key and (is_loopback(settings.host) or settings.allow_no_key)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self.shared_limits.multi_process:
            self._routes.on_serve.append(self._share_queues)
            for route in self._routes.all:
                self._share_queues(route)
        watcher = asyncio.create_task(
            self.key_cache.keep_fresh(at_once=not self._api_key or self.shared_limits.multi_process)
        )
        writers = asyncio.gather(self.shared_limits.run(), self.usage.keep_writing())
        try:
            yield
        finally:
            watcher.cancel()
            self.shared_limits.stop()
            self.usage.stop()
            await writers

    def is_open(self) -> bool:
        """Whether a request needs no key."""
        return self._may_be_keyless and self.key_cache.has_keys is False

    def authenticate_cached(self, offered: Sequence[bytes]) -> Caller | None:
        """The caller who has one of these secrets, if that can be told from memory."""
        for secret in offered:
            if self._api_key and hmac.compare_digest(secret, self._api_key):
                return self._operator
            if digest := self.key_cache.find(secret):
                return self._holders[digest]
        # SDKs insist on some key, so a gateway with none takes any that could not be one of its own.
        return self.keyless if self.is_open() and not _may_be_ours(offered) else None

    async def authenticate(self, offered: Sequence[bytes]) -> Caller:
        """The same for a key that may have been made just now, or before the keys were first read."""
        if _may_be_ours(offered) or (self._may_be_keyless and self.key_cache.has_keys is None):
            await self.key_cache.refresh()
        if caller := self.authenticate_cached(offered):
            return caller
        raise wrong_key()

    def _learn(self, keys: list[ApiKey]) -> None:
        by_id = {key.id: key for key in keys}
        # This includes the holders of replaced secrets, since an open WebSocket may still have one.
        for holder in self._holders.values():
            holder.update(by_id.get(holder.key.id, holder.key))
        for key in keys:
            for digest in key.digests:
                if digest not in self._holders:
                    self._holders[digest] = KeyCaller(key, digest, self.usage, self.shared_limits)
        self.shared_limits.spending.learn({key.id: (key.spent_since, key.spent) for key in keys if key.spent})
        for context in self._routes.in_flight():
            if isinstance(context.caller, KeyCaller) and (error := context.caller.interruption()):
                context.cancel_scope.cancel(error)

    def _share_queues(self, route: Route) -> None:
        queues = {f"model {alias}": queue for alias, queue in route.handler.model_queues.items()}
        if route.handler.queue:
            queues[account_of(route)] = route.handler.queue
        for name, queue in queues.items():
            queue.share(SharedSlots(self.shared_limits, name))


def account_of(route: Route) -> str:
    """The name under which the processes of a gateway count a route's requests."""
    return f"account {route.profile.id}"


def _may_be_ours(offered: Sequence[bytes]) -> bool:
    return any(secret.startswith(PREFIX) for secret in offered)
