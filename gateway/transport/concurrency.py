"""A fair, bounded queue for an account's concurrency, so that parallel agents wait here and see no 429."""

import asyncio
from typing import Protocol

from gateway.core.errors import ErrorCode, GatewayError

MAX_WAITING = 1000
MAX_WAIT = 600.0


class SharedLimiter(Protocol):
    """Counts the same slots across all of the gateway's processes."""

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
        self._excess_permits = 0  # Semaphore permits to discard before the next request may start.
        self._shared: SharedLimiter | None = None

    async def acquire(self) -> None:
        while True:
            await (self._wait_for_local_slot() if self._semaphore.locked() else self._semaphore.acquire())
            if not self._excess_permits:
                break
            self._excess_permits -= 1
        if self._shared:
            await self._acquire_shared_slot(self._shared)
        self.running += 1

    def release(self) -> None:
        self.running -= 1
        self._release_or_discard_permit()
        if self._shared:
            self._shared.add(-1)

    def add_running_request(self) -> None:
        """Counts a request that began before this queue did. It must also call `release`."""
        self.running += 1
        self._excess_permits += 1
        if self._shared:
            self._shared.add(1)

    def use_shared_limiter(self, shared: SharedLimiter) -> None:
        """From now on a request needs one of these slots too. Running requests are counted there."""
        shared.add(self.running)
        if self._shared:
            self._shared.add(-self.running)
        self._shared = shared

    def resize(self, slots: int) -> None:
        self._excess_permits += max(0, self.slots - slots)
        for _ in range(slots - self.slots):
            self._release_or_discard_permit()
        self.slots = slots

    def _release_or_discard_permit(self) -> None:
        if self._excess_permits:
            self._excess_permits -= 1
        else:
            self._semaphore.release()

    async def _wait_for_local_slot(self) -> None:
        if self.waiting >= self._max_waiting:
            raise self._no_free_slot_error(f"The queue is full: {self.waiting} requests are waiting")
        self.waiting += 1
        try:
            async with asyncio.timeout(self._max_wait):
                await self._semaphore.acquire()
        except TimeoutError:
            raise self._no_free_slot_error(f"Timed out after {self._max_wait:g} s in the queue") from None
        finally:
            self.waiting -= 1

    async def _acquire_shared_slot(self, shared: SharedLimiter) -> None:
        self.waiting += 1
        try:
            if not await shared.take(self.slots, self._max_wait):
                raise self._no_free_slot_error(f"Timed out after {self._max_wait:g} s in the queue")
        except BaseException:
            self._release_or_discard_permit()
            raise
        finally:
            self.waiting -= 1
        if self._shared and self._shared is not shared:  # A reload replaced the shared limiter during the wait.
            self._shared.add(1)
            shared.add(-1)

    def _no_free_slot_error(self, cause: str) -> GatewayError:
        message = f"{cause}. This route's concurrency limit is {self.slots}. Please try again in 5s."
        return GatewayError(ErrorCode.RATE_LIMIT_EXCEEDED, message, retry_after=5)
