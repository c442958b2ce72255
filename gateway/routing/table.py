"""`RouteTable`: holds the current routes, finds the route for a model name, and tracks running requests."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from operator import attrgetter

from gateway.config.profiles import read_configuration
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.core.profile import ApiMode, Pool, Profile
from gateway.core.selection import Selection
from gateway.core.variables import Var
from gateway.handlers.native_gigachat import NativeGigaChat
from gateway.handlers.native_gigachat.files import FileStore
from gateway.routing.pool import Member, ModelPool
from gateway.routing.route import Route
from gateway.telemetry.metrics import Gauges
from gateway.transport.base import WrapTransport
from gateway.transport.recording import RecordingTransport

MAX_ALIAS = 256
_FIRST_LIST_WAIT = 3.0  # Codex waits five seconds for the list of models.
_IDLE_CHECK_INTERVAL = 0.25


class RouteTable:
    def __init__(
        self,
        profiles: Sequence[Profile],
        environment: Environment,
        wrap_transport: WrapTransport | None = None,
        pools: Sequence[Pool] = (),
    ) -> None:
        self.draining = False
        self._wrap_transport = wrap_transport
        self.route_listeners: list[Callable[[Route], None]] = []  # After a reload, each is called for every route.
        self._refreshers: dict[Route, asyncio.Task[None]] = {}
        self._closing: dict[Route, asyncio.Task[None]] = {}
        revision = _hash_configuration(profiles, pools)
        self._set_routes(
            [Route(profile, environment, revision, self._wrap_transport) for profile in profiles], pools, revision
        )

    def resolve(self, name: str | None) -> tuple[Route, str]:
        """Returns the route and the alias. Names must match exactly, and there is no fallback to another model."""
        alias = name or next((route.profile.default_model for route in self.all if route.profile.default_model), None)
        if not alias:
            raise invalid(
                "model", "The request names no model. Send one, or set GIGACHAT_MODEL. GET /models lists the names."
            )
        route = self._declared.get(alias)
        if route is None and len(alias) <= MAX_ALIAS:
            route = self.dynamic_route(alias)
            if route and not route.inventory.serves(alias):
                route = None
        if route is None:
            message = "There is no model of that name. Names match exactly, and GET /models lists them."
            raise GatewayError(ErrorCode.UNKNOWN_MODEL_ALIAS, message, "model").with_refused_name(alias)
        return route, alias

    def dynamic_route(self, alias: str) -> Route | None:
        """The route for a name that no profile declares. Its prefix alone decides."""
        name, slash, _ = alias.partition("/")
        return self._by_prefix.get(name + slash) or self._by_prefix.get("")

    async def selections(self, url_api_mode: ApiMode | None) -> list[Selection]:
        """Returns one selection for each alias that is served."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_LIST_WAIT):
                for route in self._with_list:
                    await route.inventory.attempted.wait()
        aliases = dict.fromkeys(alias for route in self.all for alias in route.inventory.aliases())
        # A provider may list a name that is too long to be requested.
        served = [
            name for name in aliases if name not in self.pools and (len(name) <= MAX_ALIAS or name in self._declared)
        ]
        models = [self.resolve(alias)[0].select(alias, url_api_mode) for alias in served]
        return [*(pool.selection_for_listing(url_api_mode) for pool in self.pools.values()), *models]

    def track(self, route: Route, context: RequestContext) -> None:
        """Until the request ends, a reload keeps its route open, and a shutdown waits for it."""
        if self.draining:
            raise _shutdown_error("takes no new requests")
        route.track(context)

    def file_store(self, context: RequestContext) -> tuple[FileStore, bool] | None:
        """The caller's files on the first GigaChat route, and whether that is the route that the request selected."""
        route = next((route for route in self.all if isinstance(route.handler, NativeGigaChat)), None)
        if route is None:
            return None
        pools = [pool.alias for pool in self.pools.values() if any(each.route is route for each in pool.members)]
        if not any(map(context.caller.can_use_model, (*route.inventory.aliases(), *pools))):
            message = "This key may not use any GigaChat model, so it cannot use files. Ask the operator."
            raise GatewayError(ErrorCode.PERMISSION_DENIED, message)
        route.track(context)  # So that a reload does not close the route's connections during this request.
        is_selected = context.selection is not None and context.selection.profile.id == route.profile.id
        return FileStore(
            f"{route.profile.base_url}/files", route.handler.call_non_model_endpoint, context.owner
        ), is_selected

    def in_flight(self) -> list[RequestContext]:
        return [context for route in (*self.all, *self._closing) for context in route.in_flight.values()]

    def gauges(self) -> Gauges:
        gauges: Gauges = []
        for route in (*self.all, *self._closing):
            labels = (("gateway.profile", route.profile.id),)
            gauges.append(("gateway.requests.active", labels, len(route.in_flight)))
            # After a reload, the queue of an old route belongs to its replacement.
            if (queue := route.handler.queue) and route not in self._closing:
                gauges.append(("gateway.queue.running", labels, queue.running))
                gauges.append(("gateway.queue.waiting", labels, queue.waiting))
        return gauges

    def cancel_running_requests(self) -> None:
        for context in self.in_flight():
            context.cancel_scope.cancel(_shutdown_error("could not wait for the end of this reply"))

    def replace(self, profiles: Sequence[Profile], environment: Environment, pools: Sequence[Pool] = ()) -> None:
        """Serves these profiles from now on. Call it inside `running`. If it raises, nothing has changed."""
        revision = _hash_configuration(profiles, pools)
        routes = [
            next((route for route in self.all if route.matches_config(profile, environment)), None)
            or Route(profile, environment, revision, self._wrap_transport)
            for profile in profiles
        ]
        removed = [route for route in self.all if route not in routes]
        _transfer_queues([*removed, *reversed(self._closing)], [route for route in routes if route not in self.all])
        for route in removed:
            self._closing[route] = asyncio.create_task(self._close_when_idle(route))
        self._set_routes(routes, pools, revision)
        self._start_background_tasks()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._start_background_tasks()
        try:
            yield
        finally:
            tasks = [*self._refreshers.values(), *self._closing.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for route in (*self.all, *self._closing):
                await route.handler.close()

    def _set_routes(self, routes: list[Route], pools: Sequence[Pool], revision: str) -> None:
        self.all = routes
        self.revision = revision
        self._declared = {model.alias: route for route in routes for model in route.profile.models}
        self._by_prefix = {route.profile.model_prefix: route for route in routes if route.profile.dynamic}
        self.pools = {pool.alias: ModelPool(pool, [self.member(alias) for alias in pool.members]) for pool in pools}
        self._with_list = [route for route in routes if route.inventory.needs_list]
        for route in routes:
            route.set_revision(revision)
            for listener in self.route_listeners:
                listener(route)

    def member(self, alias: str) -> Member:
        route = self._declared.get(alias) or self.dynamic_route(alias)
        assert route, "the profile file's loader has checked every member"
        return Member(alias, route)

    def _start_background_tasks(self) -> None:
        for route in self.all:
            route.handler.start()
        for route in self._with_list:
            if route not in self._refreshers:
                self._refreshers[route] = asyncio.create_task(route.inventory.refresh_regularly())

    async def _close_when_idle(self, route: Route) -> None:
        if refresher := self._refreshers.pop(route, None):
            refresher.cancel()
        while True:
            await asyncio.sleep(_IDLE_CHECK_INTERVAL)
            if not route.in_flight:
                break
        await route.handler.close()
        del self._closing[route]


def _hash_configuration(profiles: Sequence[Profile], pools: Sequence[Pool]) -> str:
    return hashlib.sha256(repr([*profiles, *pools]).encode()).hexdigest()[:12]


def _transfer_queues(old: list[Route], new: list[Route]) -> None:
    """Matches old and new routes by URL and credential or, if those were edited, by the profile id."""
    for fields in (("id", "base_url", "credential_env"), ("base_url", "credential_env"), ("id",)):
        identity = attrgetter(*fields)
        for route in list(new):
            if old_route := next((each for each in old if identity(each.profile) == identity(route.profile)), None):
                route.take_over_queues(old_route)
                old = [each for each in old if each.profile.id != old_route.profile.id]
                new.remove(route)


def _shutdown_error(consequence: str) -> GatewayError:
    message = f"The gateway is shutting down, and {consequence}. Please try again in 1s."
    return GatewayError(ErrorCode.INTERNAL_ERROR, message, status=503, retry_after=1)


def load_routes(environment: Environment) -> RouteTable:
    wrap_transport = None if Var.GATEWAY_CAPTURE.read(environment) == "off" else RecordingTransport
    configuration = read_configuration(environment)
    return RouteTable(configuration.profiles, environment, wrap_transport, configuration.pools)
