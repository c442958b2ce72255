"""A fair, bounded queue for an account's concurrency, so that parallel agents wait here and see no 429."""

import asyncio

from gateway.core.errors import Code, GatewayError

MAX_WAITING = 1000
MAX_WAIT = 600.0


class Queue:
    def __init__(self, slots: int, *, max_waiting: int = MAX_WAITING, max_wait: float = MAX_WAIT) -> None:
        self.slots = slots
        self.running = 0
        self.waiting = 0
        self._max_waiting = max_waiting
        self._max_wait = max_wait
        self._semaphore = asyncio.Semaphore(slots)  # It wakes its waiters in order.

    async def enter(self) -> None:
        if self._semaphore.locked():
            await self._wait()
        else:
            await self._semaphore.acquire()
        self.running += 1

    def leave(self) -> None:
        self.running -= 1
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

    def _busy(self, why: str) -> GatewayError:
        message = f"The route takes {self.slots} request(s) at a time, and {why}. Please try again in 5s."
        return GatewayError(Code.RATE_LIMIT_EXCEEDED, message, retry_after=5)
