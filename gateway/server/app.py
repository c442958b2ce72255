"""The Starlette app."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.routing import Route

from gateway.core.environment import Environment
from gateway.core.errors import Code, GatewayError
from gateway.core.settings import Settings, read_settings
from gateway.pipeline import Pipeline
from gateway.routing.built_in import built_in_profile
from gateway.routing.routes import Routes
from gateway.server import models, responses
from gateway.server.frame import Frame
from gateway.server.gate import Gate
from gateway.server.http import JsonResponse


def create_app(environment: Environment, settings: Settings | None = None) -> Starlette:
    settings = settings or read_settings(environment)
    pipeline = Pipeline(settings, Routes([built_in_profile(environment)], environment))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with pipeline.routes.running():
            yield

    app = Starlette(
        routes=[*responses.ROUTES, *models.ROUTES, Route("/health", _health)],
        middleware=[Middleware(Frame), Middleware(Gate, settings)],
        exception_handlers={HTTPException: _no_such_route},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    app.state.pipeline = pipeline
    return app


async def _health(request: Request) -> JsonResponse:
    return JsonResponse({"status": "ok"})


async def _no_such_route(request: Request, error: Exception) -> JsonResponse:
    if isinstance(error, HTTPException) and error.status_code == 405:
        raise GatewayError(Code.NOT_FOUND, "This path does not take that method.", status=405)
    raise GatewayError(Code.NOT_FOUND, "There is no such route. A client's base URL ends with the port, /v1 or /v2.")
