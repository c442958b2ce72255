"""Access control: API keys, their scopes and limits, and the usage log.

Nothing here loads the database library until there is something to read or to write.
"""

import asyncio
import hmac
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from gateway.access.callers import AnonymousCaller, BaseCaller, KeyCaller, wrong_key_error
from gateway.access.keys import PREFIX, KeyCache
from gateway.access.limits.shared import SharedLimits, SharedSlots
from gateway.access.load import measure_load, queues_by_name
from gateway.access.usage.log import UsageLog
from gateway.core.environment import Environment
from gateway.core.secrets import register_secret
from gateway.core.settings import Settings
from gateway.core.variables import Var
from gateway.routing.route import Route
from gateway.routing.table import RouteTable
from gateway.store.access_rows import ApiKey
from gateway.store.database import Database
from gateway.telemetry.log import log
from gateway.transport.guard import is_loopback


class AccessControl:
    def __init__(self, settings: Settings, environment: Environment, database: Database, routes: RouteTable) -> None:
        self.environment = environment
        self.usage = UsageLog(database, environment)
        self.shared_limits = SharedLimits(
            database,
            multi_process=database.settings.is_shared(settings.workers),
            lease=Var.GATEWAY_LEASE_SECONDS.read(environment),
            measure_load=partial(measure_load, routes),
        )
        self.key_cache = KeyCache(database, self._update_callers_and_cancel_revoked_requests)
        self.keyless = AnonymousCaller(self.usage, self.key_cache)
        self._operator = BaseCaller(self.usage)
        self._key_callers: dict[str, KeyCaller] = {}  # By the digest of a secret.
        self._routes = routes
        self._api_key = settings.api_key.encode() if settings.api_key else None
        # On a non-loopback address, a database that has lost its keys must not open the gateway to everyone.
        self._may_be_keyless = not self._api_key and (is_loopback(settings.host) or settings.allow_no_key)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self.shared_limits.multi_process:
            self._routes.route_listeners.append(self._share_queues_across_processes)
            for route in self._routes.all:
                self._share_queues_across_processes(route)
        key_refresh = asyncio.create_task(
            self.key_cache.run(immediately=not self._api_key or self.shared_limits.multi_process)
        )
        writers = asyncio.gather(self.shared_limits.run(), self.usage.run())
        try:
            yield
        finally:
            key_refresh.cancel()
            self.shared_limits.stop()
            self.usage.stop()
            await writers

    def set_operator_key(self, key: str | None) -> None:
        """Applies GATEWAY_API_KEY after a reload. A key is never removed, so a mistake cannot open the gateway."""
        if key and key.encode() != self._api_key:
            register_secret(key)
            self._operator.is_replaced = self.keyless.is_replaced = True
            self._operator, self._api_key, self._may_be_keyless = BaseCaller(self.usage), key.encode(), False
            log.info("GATEWAY_API_KEY has changed. Only the new value is accepted.")
        elif self._api_key and not key:
            log.warning("GATEWAY_API_KEY is no longer set. The old key stays valid until the gateway restarts.")

    def is_open(self) -> bool:
        """Whether a request needs no key."""
        return self._may_be_keyless and self.key_cache.has_keys is False

    def authenticate_cached(self, secrets: Sequence[bytes]) -> BaseCaller | None:
        """The caller who has one of these secrets, if it is known without a database query."""
        for secret in secrets:
            if self._api_key and hmac.compare_digest(secret, self._api_key):
                return self._operator
            if digest := self.key_cache.find(secret):
                return self._key_callers[digest]
        # SDKs always send some key, so a gateway with no key accepts any value without the prefix of its own keys.
        return self.keyless if self.is_open() and not _has_key_prefix(secrets) else None

    async def authenticate(self, secrets: Sequence[bytes]) -> BaseCaller:
        """Like `authenticate_cached`, but it reloads the keys if the key may be new or they are not loaded yet."""
        if _has_key_prefix(secrets) or (self._may_be_keyless and self.key_cache.has_keys is None):
            await self.key_cache.refresh()
        if caller := self.authenticate_cached(secrets):
            return caller
        raise wrong_key_error()

    def _update_callers_and_cancel_revoked_requests(self, keys: list[ApiKey]) -> None:
        by_id = {key.id: key for key in keys}
        # This includes the callers with replaced secrets, since an open WebSocket may still have one.
        for caller in self._key_callers.values():
            caller.update(by_id.get(caller.key.id, caller.key))
        for key in keys:
            for digest in key.digests:
                if digest not in self._key_callers:
                    self._key_callers[digest] = KeyCaller(key, digest, self.usage, self.shared_limits)
        self.shared_limits.spending.merge_stored({key.id: (key.spent_since, key.spent) for key in keys if key.spent})
        for context in self._routes.in_flight():
            if isinstance(context.caller, KeyCaller) and (error := context.caller.interruption()):
                context.cancel_scope.cancel(error)

    def _share_queues_across_processes(self, route: Route) -> None:
        for name, queue in queues_by_name(route).items():
            queue.use_shared_limiter(SharedSlots(self.shared_limits, name))


def _has_key_prefix(secrets: Sequence[bytes]) -> bool:
    return any(secret.startswith(PREFIX) for secret in secrets)
