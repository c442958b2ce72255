"""A fair, bounded queue for an account's concurrency, so that parallel agents wait here and see no 429."""

import asyncio
from typing import Protocol

from gateway.core.errors import ErrorCode, GatewayError

MAX_WAITING = 1000
MAX_WAIT = 600.0


class SharedLimiter(Protocol):
    """The same slots, as all the processes of a gateway count them."""

    async def take(self, slots: int, max_wait: float) -> bool: ...

    def add(self, count: int) -> None: ...


class ConcurrencyLimiter:
    def __init__(self, slots: int, *, max_waiting: int = MAX_WAITING, max_wait: float = MAX_WAIT) -> None:
        self.slots = slots
        self.running = 0
        self.waiting = 0
        self._max_waiting = max_waiting
        self._max_wait = max_wait
        self._semaphore = asyncio.Semaphore(slots)  # It wakes its waiters in order.
        self._owed = 0  # Permits that must go out of use before the next request enters.
        self._shared: SharedLimiter | None = None

    async def acquire(self) -> None:
        while True:
            await (self._wait() if self._semaphore.locked() else self._semaphore.acquire())
            if not self._owed:
                break
            self._owed -= 1
        if self._shared:
            await self._wait_for_the_others(self._shared)
        self.running += 1

    def release(self) -> None:
        self.running -= 1
        self._give_back()
        if self._shared:
            self._shared.add(-1)

    def count_running(self) -> None:
        """Counts a request that began before this queue did. It must `leave` like any other."""
        self.running += 1
        self._owed += 1
        if self._shared:
            self._shared.add(1)

    def share(self, shared: SharedLimiter) -> None:
        """From now on a request needs one of these slots too. Those under way are counted there."""
        shared.add(self.running)
        if self._shared:
            self._shared.add(-self.running)
        self._shared = shared

    def resize(self, slots: int) -> None:
        self._owed += max(0, self.slots - slots)
        for _ in range(slots - self.slots):
            self._give_back()
        self.slots = slots

    def _give_back(self) -> None:
        if self._owed:
            self._owed -= 1
        else:
            self._semaphore.release()

    async def _wait(self) -> None:
        if self.waiting >= self._max_waiting:
            raise self._busy(f"{self.waiting} more are waiting")
        self.waiting += 1
        try:
            async with asyncio.timeout(self._max_wait):
                await self._semaphore.acquire()
        except TimeoutError:
            raise self._busy(f"no turn came in {self._max_wait:g} s") from None
        finally:
            self.waiting -= 1

    async def _wait_for_the_others(self, shared: SharedLimiter) -> None:
        self.waiting += 1
        try:
            if not await shared.take(self.slots, self._max_wait):
                raise self._busy(f"no turn came in {self._max_wait:g} s")
        except BaseException:
            self._give_back()
            raise
        finally:
            self.waiting -= 1
        if self._shared and self._shared is not shared:  # A reload came in between.
            self._shared.add(1)
            shared.add(-1)

    def _busy(self, why: str) -> GatewayError:
        message = f"The route takes {self.slots} request(s) at a time, and {why}. Please try again in 5s."
        return GatewayError(ErrorCode.RATE_LIMIT_EXCEEDED, message, retry_after=5)
