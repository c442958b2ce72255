"""One serving process: uvicorn, with a reload and a graceful shutdown that let running streams finish."""

import asyncio
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

import uvicorn

from gateway.config.profiles import read_configuration
from gateway.config.settings import read_api_key
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.settings import Settings
from gateway.routing.table import RouteTable
from gateway.server.app import App
from gateway.server.process import resources, signals
from gateway.server.process.connections import Connection, StalledClientMonitor, websocket_protocol
from gateway.server.process.listener import BACKLOG, tls_context
from gateway.telemetry.log import log
from gateway.telemetry.metrics import metrics

# If the server closes an idle connection, a request may already be on its way, so the client should close first.
# Codex keeps an idle connection for 90 s, and some load balancers for 600 s.
KEEP_ALIVE_SECONDS = 620
_SHUTDOWN_STEP_TIMEOUT = 2  # Seconds for each shutdown step after the grace period.


class Server(uvicorn.Server):
    def __init__(
        self,
        app: App,
        settings: Settings,
        read_environment: Callable[[], Environment],
        parent_pid: int | None = None,
    ) -> None:
        self._tls = tls = tls_context(settings.certificate) if settings.certificate else None
        websockets: Any = websocket_protocol
        config = uvicorn.Config(
            app,
            http=Connection,
            ws=websockets,
            ws_max_size=settings.max_body,
            ws_ping_timeout=None,  # A client that is busy with a tool may not answer pings.
            ws_per_message_deflate=False,
            lifespan="on",
            backlog=BACKLOG,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_STEP_TIMEOUT,
            ssl_context_factory=(lambda *_: tls) if tls else None,
            access_log=False,
            log_config=None,
            server_header=False,
            proxy_headers=False,
        )
        super().__init__(config)
        self._routes: RouteTable = app.services.pipeline.routes
        self._access = app.services.access
        self._settings = settings
        self._read_environment = read_environment
        self._parent_pid = parent_pid
        self._stalled_clients = StalledClientMonitor(settings.client_timeout)
        self._reload_requested = self._got_sigint = self._skip_grace_period = False
        self._reload_task: asyncio.Task[None] | None = None
        self._ticks = 0

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        resources.raise_open_file_limit()
        resources.configure_gc()
        super().run(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        for number in signals.ALL:
            signal.signal(number, self._handle_signal)
        signals.unblock()
        yield

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        name = signal.Signals(number).name
        if name == "SIGHUP":
            self._reload_requested = True
            return
        self.should_exit = True
        self._skip_grace_period |= name == "SIGQUIT" or (name == "SIGINT" and self._got_sigint)
        self._got_sigint |= name == "SIGINT"

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls it ten times a second."""
        self._ticks += 1
        if self._reload_requested and not self.should_exit and (self._reload_task is None or self._reload_task.done()):
            self._reload_requested, self._reload_task = False, asyncio.create_task(self._reload())
        if self._ticks % 10 == 0:
            self._stalled_clients.check(self.server_state.connections, time.monotonic())
            self._publish_metrics()
            self.should_exit |= self._parent_pid not in (None, os.getppid())
        return await super().on_tick(counter)

    async def _reload(self) -> None:
        try:
            environment = self._read_environment()
            self._access.set_operator_key(read_api_key(environment))
            configuration = await asyncio.to_thread(read_configuration, environment)
            self._routes.replace(configuration.profiles, environment, configuration.pools)
            log.info("The profiles were reloaded. Their revision is %s.", self._routes.revision)
        except ConfigError as error:
            log.error("The profiles were not reloaded, so the gateway keeps the old ones. %s", error)
        try:
            if self._settings.certificate:
                tls_context(self._settings.certificate, in_use=self._tls)
        except ConfigError as error:
            log.error("The certificate was not reloaded, so the gateway keeps the old one. %s", error)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        routes, connections = self._routes, self.server_state.connections
        if self._reload_task:
            self._reload_task.cancel()
        # The listener stays open, so that /ready can report that the gateway is stopping.
        routes.draining = True
        started = [each.cycle for each in connections if isinstance(each, Connection) and each.cycle]

        def idle() -> bool:
            return (
                not routes.in_flight()
                and all(cycle.response_complete or cycle.disconnected for cycle in started)
                and not any(each.transport.get_write_buffer_size() for each in connections)
            )

        if not idle():
            log.info("Stopping. Running requests have %g s to finish.", self._settings.grace)
        await self._wait_until(lambda: idle() or self._skip_grace_period, self._settings.grace)
        if not idle():
            log.warning("Stopping now. %d unfinished request(s) will get an error.", len(routes.in_flight()))
            routes.cancel_running_requests()
        if not await self._wait_until(idle, _SHUTDOWN_STEP_TIMEOUT):
            # The remaining clients are not reading. Disconnect them now, so that they are logged before the app stops.
            for connection in list(connections):
                connection.transport.abort()
            await self._wait_until(idle, _SHUTDOWN_STEP_TIMEOUT)
        await super().shutdown(sockets)
        self._publish_metrics()

    async def _wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            await self.on_tick(self._ticks)
        return condition()

    def _publish_metrics(self) -> None:
        with suppress(OSError):  # A full disk must not stop requests. The metrics scrape fails and shows it.
            metrics.publish(self._routes.gauges())
