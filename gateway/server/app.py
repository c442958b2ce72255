"""The Starlette app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import SimpleNamespace

from starlette.applications import Starlette
from starlette.types import ASGIApp

from gateway.access import AccessControl
from gateway.config.settings import read_settings
from gateway.core.environment import Environment
from gateway.core.settings import Settings
from gateway.pipeline.run import Pipeline
from gateway.routing.table import load_routes
from gateway.server.endpoints import all_routes
from gateway.server.middleware import build_middleware
from gateway.stateful.responses import ResponsesService
from gateway.store.database import Database
from gateway.store.settings import read_store_settings


class _App(Starlette):
    def build_middleware_stack(self) -> ASGIApp:
        # Ours alone. `Frame` answers every error, and Starlette's two layers for that would be passed by every event.
        app: ASGIApp = self.router
        for layer, args, kwargs in reversed(self.user_middleware):
            app = layer(app, *args, **kwargs)
        return app


def create_app(environment: Environment, settings: Settings | None = None) -> Starlette:
    settings = settings or read_settings(environment)
    pipeline = Pipeline(settings, load_routes(environment))
    database = Database(read_store_settings(environment))
    stateful = ResponsesService(pipeline, database)
    team = AccessControl(settings, environment, database, pipeline.routes)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        try:
            async with team.running(), pipeline.routes.running(), stateful.running():
                yield
        finally:
            await asyncio.to_thread(database.close)

    app = _App(routes=all_routes(), middleware=build_middleware(settings), lifespan=lifespan)
    app.router.redirect_slashes = False
    # Starlette's own holder finds an attribute only after an exception, and a request asks for several.
    app.state = SimpleNamespace(pipeline=pipeline, database=database, stateful=stateful, team=team)  # type: ignore[assignment]
    return app
