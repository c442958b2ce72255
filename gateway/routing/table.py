"""`RouteTable`: the routes that serve now, which of them a name means, and the requests that are on them."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from operator import attrgetter

from gateway.config.profiles import configured_profiles
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.core.profile import ApiMode, Profile
from gateway.core.selection import Selection
from gateway.handlers.native_gigachat import NativeGigaChat
from gateway.handlers.native_gigachat.files import FileStore
from gateway.routing.route import Route
from gateway.telemetry.metrics import Gauges
from gateway.transport.base import WrapTransport

MAX_ALIAS = 256
_FIRST_LIST_WAIT = 3.0  # Codex gives its catalogue five seconds.
_RETIREMENT_CHECK = 0.25


class RouteTable:
    def __init__(
        self, profiles: Sequence[Profile], environment: Environment, wrap_transport: WrapTransport | None = None
    ) -> None:
        self.draining = False
        self._wrap_transport = wrap_transport
        self.on_serve: list[Callable[[Route], None]] = []  # Told of every route that a reload puts in service.
        self._refreshers: dict[Route, asyncio.Task[None]] = {}
        self._retiring: dict[Route, asyncio.Task[None]] = {}
        revision = _revision_of(profiles)
        self._serve([Route(profile, environment, revision, self._wrap_transport) for profile in profiles], revision)

    def resolve(self, name: str | None) -> tuple[Route, str]:
        """The route, and the alias on it. Names match exactly, and no model ever stands in for another."""
        alias = name or next((route.profile.default_model for route in self.all if route.profile.default_model), None)
        if not alias:
            raise invalid("model", "Name a model, or set GIGACHAT_MODEL. GET /models lists the names.")
        route = self._declared.get(alias) or next((route for route in self._dynamic if route.lists(alias)), None)
        if route is None and len(alias) <= MAX_ALIAS:
            # With no list to go by, the provider judges the name.
            route = next(
                (each for each in self._dynamic if each.upstream_models is None or not each.profile.pass_model), None
            )
        if route is None:
            message = "There is no model of that name. Names match exactly, and GET /models lists them."
            raise GatewayError(ErrorCode.UNKNOWN_MODEL_ALIAS, message, "model")
        return route, alias

    async def selections(self, prefix: ApiMode | None) -> list[Selection]:
        """One for each alias that is served."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_LIST_WAIT):
                for route in self._dynamic:
                    await route.asked_for_list.wait()
        aliases = dict.fromkeys(alias for route in self.all for alias in route.aliases())
        return [self.resolve(alias)[0].select(alias, prefix) for alias in aliases]

    def track(self, route: Route, context: RequestContext) -> None:
        """From here to its `record`, a request keeps its route open through a reload, and a shutdown waits for it."""
        if self.draining:
            raise _stopping("takes no new requests")
        route.track(context)

    def file_store(self, context: RequestContext) -> tuple[FileStore, bool] | None:
        """The caller's files on the first GigaChat route, and whether that is the route that the request selected."""
        route = next((route for route in self.all if isinstance(route.handler, NativeGigaChat)), None)
        if route is None:
            return None
        if not any(map(context.caller.can_use_model, route.aliases())):
            message = "Files are kept on a GigaChat route, and this key may use none of its models. Ask the operator."
            raise GatewayError(ErrorCode.PERMISSION_DENIED, message)
        route.track(context)  # So that a reload does not close the route's connections during this request.
        is_selected = context.selection is not None and context.selection.profile.id == route.profile.id
        return FileStore(f"{route.profile.base_url}/files", route.handler.call, context.owner), is_selected

    def in_flight(self) -> list[RequestContext]:
        return [context for route in (*self.all, *self._retiring) for context in route.in_flight.values()]

    def gauges(self) -> Gauges:
        gauges: Gauges = []
        for route in (*self.all, *self._retiring):
            labels = (("gateway.profile", route.profile.id),)
            gauges.append(("gateway.requests.active", labels, len(route.in_flight)))
            # A route that retires has handed its queue on.
            if (queue := route.handler.queue) and route not in self._retiring:
                gauges.append(("gateway.queue.running", labels, queue.running))
                gauges.append(("gateway.queue.waiting", labels, queue.waiting))
        return gauges

    def interrupt(self) -> None:
        for context in self.in_flight():
            context.cancel_scope.cancel(_stopping("could not wait for the end of this reply"))

    def replace(self, profiles: Sequence[Profile], environment: Environment) -> None:
        """Serves these profiles from now on, while it is `running`. If it raises, nothing has changed."""
        revision = _revision_of(profiles)
        routes = [
            next((route for route in self.all if route.matches_config(profile, environment)), None)
            or Route(profile, environment, revision, self._wrap_transport)
            for profile in profiles
        ]
        leaving = [route for route in self.all if route not in routes]
        _hand_over([*leaving, *reversed(self._retiring)], [route for route in routes if route not in self.all])
        for route in leaving:
            self._retiring[route] = asyncio.create_task(self._retire(route))
        self._serve(routes, revision)
        self._start_background_tasks()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._start_background_tasks()
        try:
            yield
        finally:
            tasks = [*self._refreshers.values(), *self._retiring.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for route in (*self.all, *self._retiring):
                await route.handler.close()

    def _serve(self, routes: list[Route], revision: str) -> None:
        self.all = routes
        self.revision = revision
        self._declared = {model.alias: route for route in routes for model in route.profile.models}
        self._dynamic = [route for route in routes if route.profile.dynamic]
        for route in routes:
            route.set_revision(revision)
            for tell in self.on_serve:
                tell(route)

    def _start_background_tasks(self) -> None:
        for route in self.all:
            route.handler.start()
        for route in self._dynamic:
            if route not in self._refreshers:
                self._refreshers[route] = asyncio.create_task(route.keep_list_fresh())

    async def _retire(self, route: Route) -> None:
        if refresher := self._refreshers.pop(route, None):
            refresher.cancel()
        while True:
            await asyncio.sleep(_RETIREMENT_CHECK)
            if not route.in_flight:
                break
        await route.handler.close()
        del self._retiring[route]


def _revision_of(profiles: Sequence[Profile]) -> str:
    return hashlib.sha256(repr(profiles).encode()).hexdigest()[:12]


def _hand_over(old: list[Route], new: list[Route]) -> None:
    """An account is known by its address and credential or, where those were edited, by its profile's id."""
    for fields in (("id", "base_url", "credential_env"), ("base_url", "credential_env"), ("id",)):
        mark = attrgetter(*fields)
        for route in list(new):
            if former := next((each for each in old if mark(each.profile) == mark(route.profile)), None):
                route.take_over_queues(former)
                old = [each for each in old if each.profile.id != former.profile.id]
                new.remove(route)


def _stopping(what: str) -> GatewayError:
    message = f"The gateway is shutting down, and {what}. Please try again in 1s."
    return GatewayError(ErrorCode.INTERNAL_ERROR, message, status=503, retry_after=1)


def load_routes(environment: Environment) -> RouteTable:
    return RouteTable(configured_profiles(environment), environment)
