"""Sends one body through the whole app, in a new process, and measures it. No socket is opened."""

import asyncio
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gateway.config.profiles import configured_profiles
from gateway.config.settings import read_settings
from gateway.core.environment import Environment
from gateway.routing.table import RouteTable
from gateway.server.app import App
from gateway.server.process.resources import configure_gc
from stress.offline import route_named
from tests.harness.sites import ROUTES
from tests.simulators import Reply

MEMORY_CAP = 4 * 2**30
CPU_CAP = 30
_CHUNK_SIZE = 2**18
_KEY = "the-key-of-the-stress-check"
_UNUSED_URL = "http://127.0.0.1:1/v1"


@dataclass
class Result:
    status: int
    stall: float  # The most CPU seconds that the process used between two turns of its event loop.
    memory: int  # The growth of its peak resident size, in bytes.
    reply_start: bytes


@cache
def _provider_reply(route):
    return b"".join(route_named(route).frames(Reply("Hello"), {"input": "Hi"}))


class _Provider:
    """A `Transport` and its response. The simulators would spend far more on these bodies than the gateway does."""

    status_code = 200

    def __init__(self, route, content=b"", content_type=""):
        self._route, self._content, self.headers = route, content, {"content-type": content_type}

    async def send(self, method, url, headers, content, *, timeout):
        await asyncio.sleep(0.001)
        if url.endswith("/oauth"):
            return _Provider(self._route, b'{"access_token":"t","expires_at":9999999999999}', "application/json")
        return _Provider(self._route, _provider_reply(self._route), "text/event-stream")

    @property
    def at_eof(self):
        return not self._content

    async def read_chunk(self):
        chunk, self._content = self._content, b""
        return chunk

    async def close(self):
        pass


def _create_app(route, folder):
    model = {"public_alias": "MODEL", "upstream_model": route_named(route).selection.model.upstream}
    profile = {"profile_id": "p", "base_url": _UNUSED_URL, "allow_loopback": True, "credential_env": "KEY"}
    profile |= ROUTES[route].keys | ({"auth_url": f"{_UNUSED_URL}/oauth"} if "gigachat" in route else {})
    (file := Path(folder, "profiles.yaml")).write_text(json.dumps({"profiles": [profile | {"models": [model]}]}))
    environment = Environment(
        {"GATEWAY_CONFIG": str(file), "GATEWAY_DATA_DIR": folder, "GATEWAY_API_KEY": _KEY, "KEY": "a2V5OmtleQ=="}
    )
    routes = RouteTable(configured_profiles(environment), environment, lambda *_: _Provider(route))
    return App(environment, read_settings(environment), routes)


async def _post(app, path, body):
    offsets, status, start = iter(range(0, len(body), _CHUNK_SIZE)), 0, b""

    async def receive():
        if (offset := next(offsets, None)) is None:
            await asyncio.Future()
        await asyncio.sleep(0)
        end = offset + _CHUNK_SIZE
        return {"type": "http.request", "body": body[offset:end], "more_body": end < len(body)}

    async def send(message):
        nonlocal status, start
        status, start = message.get("status", status), start or message.get("body", b"")[:300]

    headers = [(b"host", b"localhost"), (b"authorization", f"Bearer {_KEY}".encode())]
    scope = {"type": "http", "method": "POST", "scheme": "http", "query_string": b"", "headers": headers}
    await app(scope | {"path": path, "raw_path": path.encode(), "root_path": ""}, receive, send)
    return status, start


def _peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


async def _run(route, path, small_body, body):
    stall = 0.0

    async def watch():
        nonlocal stall
        while True:
            before = time.process_time()  # Other threads count too, because they may hold the GIL.
            await asyncio.sleep(0.002)
            stall = max(stall, time.process_time() - before)

    with tempfile.TemporaryDirectory() as folder:
        app = _create_app(route, folder)
        async with app.running():
            status, start = await _post(app, path, small_body)
            assert status == 200, start
            memory, watcher = _peak_memory(), asyncio.create_task(watch())
            status, start = await _post(app, path, body)
            await asyncio.sleep(0.01)
            watcher.cancel()
    return Result(status, stall, _peak_memory() - memory, start)


def warm_up(route, path, small_body):
    """Imports what a request needs, so that each child process does not have to."""
    asyncio.run(_run(route, path, small_body, small_body))


def measure(route, path, small_body, body):
    """None if the process failed, or exceeded its cap on memory or CPU time."""

    def in_child():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP, CPU_CAP))
        configure_gc()
        results.put(asyncio.run(_run(route, path, small_body, body)))

    context = multiprocessing.get_context("fork")
    results, child = context.SimpleQueue(), context.Process(target=in_child)
    child.start()
    child.join(20 * CPU_CAP)
    child.kill()
    child.join()
    return None if results.empty() else results.get()
