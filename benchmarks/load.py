"""Send a workload's requests, bounded in count and in time."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import islice
from time import perf_counter

import aiohttp

from benchmarks.errors import Disqualified
from benchmarks.subjects import CLIENT_KEY
from benchmarks.workloads import FIRST_WORD, Workload

HEADERS = {
    "authorization": f"Bearer {CLIENT_KEY}",
    "content-type": "application/json",
    "accept-encoding": "identity",
    "anthropic-version": "2023-06-01",
}
REQUEST_SECONDS = 120
# Well under uvicorn's 5 s, so that we never reuse a connection just as the subject closes it.
KEEPALIVE_SECONDS = 2


@dataclass(frozen=True)
class Load:
    """Clients that each send a request when their last is answered, until the requests or the seconds run out."""

    clients: int
    requests: int
    seconds: float
    ramp: float = 0
    """The clients' starts are spread over this many seconds."""


@dataclass(frozen=True)
class Timing:
    """Seconds from the sending of a request."""

    first_token: float
    last_byte: float


@dataclass(frozen=True)
class Driver:
    session: aiohttp.ClientSession
    url: str
    workload: Workload
    check: Callable[[bytes, Workload], None] | None

    async def run(self, load: Load) -> list[Timing]:
        """Requests in flight at the deadline are finished and counted. The first wrong reply ends the run."""
        bodies = islice(self.workload.bodies(), load.requests)
        deadline = perf_counter() + load.seconds
        timings: list[Timing] = []

        async def client(delay: float) -> None:
            await asyncio.sleep(delay)
            for body in bodies:
                timings.append(await self._exchange(body))
                if perf_counter() >= deadline:
                    break

        try:
            async with asyncio.TaskGroup() as clients:
                for number in range(load.clients):
                    clients.create_task(client(load.ramp * number / load.clients))
        except* Disqualified as failures:
            raise failures.exceptions[0] from None
        except* (aiohttp.ClientError, TimeoutError) as failures:
            raise Disqualified(f"did not finish a reply: {failures.exceptions[0]!r}") from None
        return timings

    async def _exchange(self, body: bytes) -> Timing:
        reply, first_token = bytearray(), None
        began = perf_counter()
        async with self.session.post(self.url, data=body, allow_redirects=False) as response:
            async for data in response.content.iter_any():
                reply += data
                if first_token is None and FIRST_WORD.encode() in reply:
                    first_token = perf_counter() - began
        last_byte = perf_counter() - began

        if response.status != 200 or first_token is None:
            raise Disqualified(f"answered {response.status}, ending {reply[-300:].decode(errors='replace')!r}")
        if self.check:
            self.check(bytes(reply), self.workload)
        return Timing(first_token, last_byte)


@asynccontextmanager
async def driving(
    url: str, workload: Workload, check: Callable[[bytes, Workload], None] | None = None
) -> AsyncIterator[Driver]:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEPALIVE_SECONDS)
    timeout = aiohttp.ClientTimeout(total=REQUEST_SECONDS)
    async with aiohttp.ClientSession(connector=connector, headers=HEADERS, timeout=timeout) as session:
        yield Driver(session, url, workload, check)
