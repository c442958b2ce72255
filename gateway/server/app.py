"""The Starlette app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request

from gateway.core.environment import Environment
from gateway.core.errors import Code, GatewayError
from gateway.core.settings import Settings, read_settings
from gateway.pipeline import Pipeline
from gateway.routing.configuration import load_routes
from gateway.server.endpoints import all_routes
from gateway.server.http import JsonResponse
from gateway.server.layers import layers
from gateway.stateful.service import Stateful
from gateway.store.database import Database
from gateway.store.settings import read_store_settings
from gateway.team import Team


def create_app(environment: Environment, settings: Settings | None = None) -> Starlette:
    settings = settings or read_settings(environment)
    pipeline = Pipeline(settings, load_routes(environment))
    database = Database(read_store_settings(environment))
    stateful = Stateful(pipeline, database)
    team = Team(settings, environment, database, pipeline.routes)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        try:
            async with team.running(), pipeline.routes.running(), stateful.running():
                yield
        finally:
            await asyncio.to_thread(database.close)

    app = Starlette(
        routes=all_routes(),
        middleware=layers(settings),
        exception_handlers={HTTPException: _no_such_route},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    app.state.pipeline = pipeline
    app.state.database = database
    app.state.stateful = stateful
    app.state.team = team
    return app


async def _no_such_route(request: Request, error: Exception) -> JsonResponse:
    if isinstance(error, HTTPException) and error.status_code == 405:
        raise GatewayError(Code.NOT_FOUND, "This path does not take that method.", status=405)
    raise GatewayError(Code.NOT_FOUND, "There is no such route. A client's base URL ends with the port, /v1 or /v2.")
