"""One serving process: uvicorn, with a reload and a shutdown that lose no stream."""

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
from starlette.applications import Starlette

from gateway.config.profiles import configured_profiles
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.settings import Settings
from gateway.routing.table import RouteTable
from gateway.server.process import resources, signals
from gateway.server.process.connections import Connection, StalledClientMonitor, websocket_protocol
from gateway.server.process.listener import BACKLOG, tls_context
from gateway.telemetry.log import log
from gateway.telemetry.metrics import metrics

# The side that closes an idle connection may do so under a request, so that side should be the client.
# Codex keeps one for 90 s, and some load balancers for 600.
KEEP_ALIVE = 620
_LAST_WORDS = 2  # Seconds for each step after the grace period.


class Server(uvicorn.Server):
    def __init__(
        self, app: Starlette, settings: Settings, read_environment: Callable[[], Environment], parent: int | None = None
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
            timeout_keep_alive=KEEP_ALIVE,
            timeout_graceful_shutdown=_LAST_WORDS,
            ssl_context_factory=(lambda *_: tls) if tls else None,
            access_log=False,
            log_config=None,
            server_header=False,
            proxy_headers=False,
        )
        super().__init__(config)
        self._routes: RouteTable = app.state.pipeline.routes
        self._settings = settings
        self._read_environment = read_environment
        self._parent = parent
        self._watchdog = StalledClientMonitor(settings.client_timeout)
        self._reload_wanted = self._interrupted = self._hurried = False
        self._reloading: asyncio.Task[None] | None = None
        self._ticks = 0

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        resources.allow_many_files()
        resources.tune_collector()
        super().run(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        for number in signals.ALL:
            signal.signal(number, self._note_signal)
        signals.release()
        yield

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        name = signal.Signals(number).name
        if name == "SIGHUP":
            self._reload_wanted = True
            return
        self.should_exit = True
        self._hurried |= name == "SIGQUIT" or (name == "SIGINT" and self._interrupted)
        self._interrupted |= name == "SIGINT"

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls it ten times a second."""
        self._ticks += 1
        if self._reload_wanted and not self.should_exit and (self._reloading is None or self._reloading.done()):
            self._reload_wanted, self._reloading = False, asyncio.create_task(self._reload())
        if self._ticks % 10 == 0:
            self._watchdog.check(self.server_state.connections, time.monotonic())
            self._publish_counts()
            self.should_exit |= self._parent not in (None, os.getppid())
        return await super().on_tick(counter)

    async def _reload(self) -> None:
        try:
            environment = self._read_environment()
            self._routes.replace(await asyncio.to_thread(configured_profiles, environment), environment)
            log.info("The profiles were reloaded. Their revision is %s.", self._routes.revision)
        except ConfigError as error:
            log.error("The profiles were not reloaded, and the old ones go on serving. %s", error)
        try:
            if self._settings.certificate:
                tls_context(self._settings.certificate, renewed=self._tls)
        except ConfigError as error:
            log.error("The old certificate goes on serving. %s", error)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        routes, connections = self._routes, self.server_state.connections
        if self._reloading:
            self._reloading.cancel()
        # The listener stays open, so that /ready can say why it is not.
        routes.draining = True
        begun = [each.cycle for each in connections if isinstance(each, Connection) and each.cycle]

        def idle() -> bool:
            return (
                not routes.in_flight()
                and all(cycle.response_complete or cycle.disconnected for cycle in begun)
                and not any(each.transport.get_write_buffer_size() for each in connections)
            )

        if not idle():
            log.info("Stopping. Requests under way have %g s to finish.", self._settings.grace)
        await self._until(lambda: idle() or self._hurried, self._settings.grace)
        if not idle():
            log.warning("Stopping now. %d request(s) are ended with an error.", len(routes.in_flight()))
            routes.interrupt()
        if not await self._until(idle, _LAST_WORDS):
            # Those that are left do not read. Cut off, they are recorded as gone before the app shuts down.
            for connection in list(connections):
                connection.transport.abort()
            await self._until(idle, _LAST_WORDS)
        await super().shutdown(sockets)
        self._publish_counts()

    async def _until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            await self.on_tick(self._ticks)
        return condition()

    def _publish_counts(self) -> None:
        with suppress(OSError):  # A full disk shows in the scrape that fails, and stops no request.
            metrics.publish(self._routes.gauges())
