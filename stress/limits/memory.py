"""The limits on what the gateway keeps: stored histories, in-memory caches, and the usage log's rows."""

import asyncio
import json
import tempfile
import time
from unittest import mock

from gateway.access.usage.log import MAX_UNAUTHENTICATED_ROWS, MAX_WAITING, UsageLog
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.settings import Settings
from gateway.stateful.idempotency.calls import MAX_BYTES
from gateway.store.database import Database
from gateway.store.settings import read_store_settings
from stress.site import MB, serving
from tests.harness import samples as s
from tests.simulators import Fault, Reply
from tests.stateful.helpers import socket_to

_ROUTE = "openai-chat"


def stored_history(quick):
    """A conversation grows past the limit although no single request is too large."""
    limit = 4 * MB if quick else Settings().max_body
    quarter = {"items": [s.said("user", "x" * (limit // 4 - 1024))]}
    with serving({"GATEWAY_MAX_BODY_MB": str(limit // MB)}, window=10**9) as site:
        conversation = site.http.post("/conversations", json={}).json()["id"]
        for quarters, status in ((4, 200), (12, 413)):
            for _ in range(quarters):
                assert site.http.post(f"/conversations/{conversation}/items", json=quarter).status_code == 200
            assert site.ask(model=_ROUTE, conversation=conversation).http.status_code == status


def one_socket(quick):
    """A WebSocket keeps 16 responses, and up to 64 frames may wait in its queue."""
    with serving() as site, socket_to(site, additional_headers={"authorization": f"Bearer {site.key}"}) as socket:
        ids = [socket.ask(model=_ROUTE).response["id"] for _ in range(40 if quick else 400)]
        assert socket.ask(model=_ROUTE, previous_response_id=ids[-17])["error"]["code"] == "previous_response_not_found"
        assert socket.ask(model=_ROUTE, previous_response_id=ids[-16]).status == "completed"

        site.sims[_ROUTE].script(Fault.stall(after=0))
        socket.send(model=_ROUTE)
        while json.loads(socket.connection.recv(30))["type"] != "response.in_progress":
            pass
        for _ in range(64):
            socket.send(model=_ROUTE)
        assert socket.connection.ping().wait(30)
        for _ in range(2000):
            socket.send(model=_ROUTE)
            assert _next_error(socket)["status"] == 429


def _next_error(socket):
    while (event := json.loads(socket.connection.recv(30)))["type"] == "response.in_progress":
        pass  # A heartbeat.
    return event


def idempotent_replies(quick):
    with serving() as site:
        sim = site.sims[_ROUTE]
        sim.brain = lambda _: Reply("x" * (8 * MB - 16 * 1024))

        def reaches_provider(key):
            site.forget_traffic()
            body = site.body(model=_ROUTE, store=False)
            assert site.http.post("/responses", json=body, headers={"idempotency-key": str(key)}).status_code == 200
            return bool(sim.requests)

        fit = MAX_BYTES // (8 * MB)
        assert all(map(reaches_provider, range(fit)))
        assert not reaches_provider(0)
        full = site.probe()["memory"]
        assert all(map(reaches_provider, range(fit, fit * (2 if quick else 10))))
        assert reaches_provider(0)
        assert site.probe()["memory"] < full + 2 * MAX_BYTES


def usage_rows(quick):
    """The log is not flushed until all requests have ended, as when the database is down."""

    async def rows_of(count, track):
        with tempfile.TemporaryDirectory() as folder:
            environment = Environment({"GATEWAY_DATA_DIR": folder})
            database = Database(read_store_settings(environment))
            log, minute = UsageLog(database, environment), time.monotonic()
            with mock.patch("time.monotonic", lambda: minute):
                for _ in range(count):
                    track(log, context := RequestContext())
                    for callback in context.on_end:
                        callback(context)
            await log.flush()
            try:
                return await database.read(lambda db: db.exec_driver_sql("SELECT count(*) FROM usage").scalar())
            finally:
                await asyncio.to_thread(database.close)

    capacity = MAX_WAITING // 500 + 1  # A row with no long text counts as 500 bytes.
    for track, most in ((UsageLog.track, capacity), (UsageLog.track_unauthenticated, MAX_UNAUTHENTICATED_ROWS)):
        for count in (most, most * (2 if quick else 20)):
            assert asyncio.run(rows_of(count, track)) == most


TRIALS = (stored_history, one_socket, idempotent_replies, usage_rows)
