"""The default timeouts. The waits run in parallel and the longest takes ten minutes, so `--quick` skips them."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from gateway.core.profile import NetworkPolicy
from gateway.core.settings import Settings
from gateway.transport.concurrency import MAX_WAIT, ConcurrencyLimiter
from gateway.transport.fetch import MAX_SECONDS
from gateway.transport.http import CONNECT_TIMEOUT, HttpTransport
from gateway.transport.retry import MAX_DELAY
from gateway.transport.tls import default_context
from stress.limits.attachments import fetch
from stress.limits.expect import refused
from stress.site import SMALL_BODY, serving
from tests.harness.gateway import answer_of
from tests.harness.web import Web
from tests.simulators import Fault, Reply

_TIMEOUT = 280  # A route's default timeout.
_UNDER = 0.9
_SLACK = 5  # Seconds by which a refusal may be late.


class _EndsAfter:
    def __init__(self, seconds):
        self._seconds = seconds

    def __enter__(self):
        self._began = time.monotonic()

    def __exit__(self, *_):
        assert -1 < time.monotonic() - self._began - self._seconds < _SLACK


def _ask(site, route, *replies):
    site.sims[route].script(*replies)
    return answer_of(site.http.post("/responses", json=site.body(model=route, stream=True), timeout=MAX_WAIT))


def _slow_provider(site):
    assert _ask(site, "gigachat-v1", Reply("Hi", delay=_UNDER * _TIMEOUT)).status == "completed"


def _silent_provider(site):
    with _EndsAfter(_TIMEOUT):
        assert _ask(site, "gigachat-v2", Fault.stall(after=1)).error["code"] == "provider_timeout"


def _retry_after(site):
    with _EndsAfter(MAX_DELAY):
        assert _ask(site, "anthropic", Fault.status(429, retry_after=MAX_DELAY), "Hi").status == "completed"
    with _EndsAfter(0):
        assert _ask(site, "anthropic", Fault.status(429, retry_after=10**9)).http.headers["retry-after"] == "86400"


def _slow_client(site):
    timeout = Settings().client_timeout
    with socket.create_connection(("127.0.0.1", site.port), 2 * timeout) as client:
        client.sendall(site.head("/responses", len(SMALL_BODY)))
        time.sleep(_UNDER * timeout)
        client.sendall(SMALL_BODY)
        assert client.recv(12) == b"HTTP/1.1 200"
    with socket.create_connection(("127.0.0.1", site.port), 2 * timeout) as client, _EndsAfter(timeout):
        client.sendall(site.head("/responses", len(SMALL_BODY)))
        assert client.recv(12) == b"HTTP/1.1 408"


def _slow_fetch(site):
    with Web() as web:
        fetch(f"{web.url}/zeros?bytes=1&seconds={_UNDER * MAX_SECONDS}")
        with _EndsAfter(MAX_SECONDS), refused("longer than"):
            fetch(f"{web.url}/slow")


def _connecting(site):
    """A listener whose backlog is full leaves a new connection unanswered."""

    async def call(url):
        upstream = HttpTransport(url, name="It", network=NetworkPolicy.LOOPBACK, tls=default_context())
        try:
            await upstream.send("GET", url, {}, None, timeout=_TIMEOUT)
        finally:
            await upstream.close()

    with ExitStack() as stack:
        address = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0)).getsockname()
        stack.enter_context(socket.create_connection(address))
        with _EndsAfter(CONNECT_TIMEOUT), refused("Connecting"):
            asyncio.run(call(f"http://127.0.0.1:{address[1]}/"))


def _queueing(site):
    async def wait_behind_one():
        queue = ConcurrencyLimiter(1)
        await queue.acquire()
        served, late = asyncio.create_task(queue.acquire()), asyncio.create_task(queue.acquire())
        await asyncio.sleep(_UNDER * MAX_WAIT)
        queue.release()
        await served
        await late

    with _EndsAfter(MAX_WAIT), refused("in the queue"):
        asyncio.run(wait_behind_one())


def waits(quick):
    cases = (_slow_provider, _silent_provider, _retry_after, _slow_client, _slow_fetch, _connecting, _queueing)
    with serving() as site, ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(lambda case: case(site), cases))


TRIALS = (waits,)
