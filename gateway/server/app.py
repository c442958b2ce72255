"""The ASGI app: the services, the middleware and the endpoints, put together."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Router
from starlette.types import Receive, Scope, Send

from gateway.access import AccessControl
from gateway.core.environment import Environment
from gateway.core.recording import StartRecording
from gateway.core.settings import Settings
from gateway.core.variables import Var
from gateway.diagnostics.failure_log import FailureLog
from gateway.pipeline.run import Pipeline, SendPlan, send_to_route
from gateway.routing.table import RouteTable
from gateway.server.endpoint_table import EndpointTable
from gateway.server.endpoints import ENDPOINTS
from gateway.server.middleware import add_middleware
from gateway.server.services import Services
from gateway.stateful.responses import ResponsesService
from gateway.store.database import Database
from gateway.store.settings import StoreSettings, read_store_settings
from gateway.telemetry.log import log

if TYPE_CHECKING:
    from gateway.diagnostics.capture.folder import CaptureFolder


class App:
    """It uses Starlette's parts and not its `Starlette` class, whose two error layers would wrap every event."""

    def __init__(
        self,
        environment: Environment,
        settings: Settings,
        routes: RouteTable,
        *,
        send_plan: SendPlan = send_to_route,
        start_recording: StartRecording | None = None,
    ) -> None:
        pipeline, database = Pipeline(routes, send_plan), Database(read_store_settings(environment))
        self.captures = _capture_folder_if_enabled(environment)
        self.services = Services(
            settings=settings,
            pipeline=pipeline,
            database=database,
            responses=ResponsesService(settings, pipeline, database),
            access=AccessControl(settings, environment, database, routes),
            failures=FailureLog(database, environment),
            start_recording=self.captures.start_recording if self.captures else start_recording,
        )
        self.endpoints = EndpointTable(ENDPOINTS)
        self._handle = add_middleware(_call_endpoint, self.services, self.endpoints)
        self._lifespan = Router(lifespan=lambda _: self.running())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"], scope["services"] = self, self.services
        if (root := scope.get("root_path") or self.services.settings.root_path) and "path" in scope:
            # Some proxies remove the prefix and others keep it, so both are served.
            if scope["path"].startswith(f"{root}/"):
                scope["path"] = scope["path"].removeprefix(root)
            scope["root_path"] = ""
        await (self._lifespan if scope["type"] == "lifespan" else self._handle)(scope, receive, send)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs the services' background tasks, and closes their connections at the end."""
        services = self.services
        _warn_about_unused_file(services.database.settings)
        recovery = asyncio.create_task(services.database.watch_for_recovery())
        try:
            async with (
                services.failures.running(),
                services.access.running(),
                services.pipeline.routes.running(),
                services.responses.running(),
            ):
                yield
        finally:
            if self.captures:
                await asyncio.to_thread(self.captures.flush)
            recovery.cancel()
            await asyncio.to_thread(services.database.close)


def _capture_folder_if_enabled(environment: Environment) -> "CaptureFolder | None":
    if Var.GATEWAY_CAPTURE.read(environment) == "off":
        return None
    from gateway.diagnostics.capture.folder import CaptureFolder  # It would slow every start.

    return CaptureFolder(environment)


def _call_endpoint(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
    if "route" not in scope:
        raise HTTPException(404)
    route: BaseRoute = scope["route"]
    return route.handle(scope, receive, send)


def _warn_about_unused_file(settings: StoreSettings) -> None:
    if settings.url and os.path.exists(settings.file):
        log.warning(
            "GATEWAY_DATABASE_URL is set, so the keys and responses in %s are not used. "
            "To keep them, run `gateway copy-store` before the first request. Then move that file away.",
            settings.file,
        )
