"""`Routes`: every route of one configuration, and which of them a name means."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from gateway.core.environment import Environment
from gateway.core.errors import Code, GatewayError, invalid
from gateway.core.profile import ApiMode, Profile
from gateway.core.selection import Selection
from gateway.routing.route import Route

MAX_ALIAS = 256
_FIRST_LIST_WAIT = 3.0  # Codex gives its catalogue five seconds.


class Routes:
    def __init__(self, profiles: Sequence[Profile], environment: Environment) -> None:
        self.revision = hashlib.sha256(repr(profiles).encode()).hexdigest()[:12]
        self.all = [Route(profile, environment, self.revision) for profile in profiles]
        self._declared = {model.alias: route for route in self.all for model in route.profile.models}
        self._dynamic = [route for route in self.all if route.profile.dynamic]

    def choose(self, name: str | None) -> tuple[Route, str]:
        """The route, and the alias on it. Names match exactly, and no model ever stands in for another."""
        alias = name or next((route.profile.default_model for route in self.all if route.profile.default_model), None)
        if not alias:
            raise invalid("model", "Name a model, or set GIGACHAT_MODEL. GET /models lists the names.")
        route = self._declared.get(alias) or next((route for route in self._dynamic if route.lists(alias)), None)
        if route is None and len(alias) <= MAX_ALIAS:
            # With no list to go by, the provider judges the name.
            route = next((each for each in self._dynamic if each.listed is None or not each.profile.pass_model), None)
        if route is None:
            message = "There is no model of that name. Names match exactly, and GET /models lists them."
            raise GatewayError(Code.UNKNOWN_MODEL_ALIAS, message, "model")
        return route, alias

    async def selections(self, prefix: ApiMode | None) -> list[Selection]:
        """One for each alias that is served."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_LIST_WAIT):
                for route in self._dynamic:
                    await route.asked_for_list.wait()
        aliases = dict.fromkeys(alias for route in self.all for alias in route.aliases())
        return [self.choose(alias)[0].select(alias, prefix) for alias in aliases]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        refreshers = [asyncio.create_task(route.keep_list_fresh()) for route in self._dynamic]
        try:
            yield
        finally:
            for refresher in refreshers:
                refresher.cancel()
            await asyncio.gather(*refreshers, return_exceptions=True)
            for route in self.all:
                await route.handler.close()
