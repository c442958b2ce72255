"""`SharedLimits`: limits and slots that apply across all the processes of a gateway.

Each process keeps its own counters. It shares them in a sync: one database transaction, which also renews its lease.

    one process         It sets `alone` in its row and grants slots without a query. A process that starts later waits
                        until the first one clears that flag.
    several processes   Every slot request is decided in a sync. All pending requests share one sync.
    database down       Each process acts as if it were the only one.

The slots of a process that dies are free when its lease ends.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import msgspec

from gateway.access.database_health import DatabaseErrorSuppressor
from gateway.access.limits.counters import FULL, GRANTED, MINUTE, NO_BUDGET, ProcessCounters, SlotDecision, SlotRequest
from gateway.access.limits.spending import Spending
from gateway.access.limits.sync import SyncRequest, SyncResult, read_spending, sync_limits
from gateway.core.ids import new_id
from gateway.store.access_rows import Interval
from gateway.store.database import Database

_POLL_INTERVAL = 0.04  # Seconds between two tries to get a slot that another process holds.


class SharedLimits:
    def __init__(
        self,
        database: Database,
        *,
        multi_process: bool,
        lease: float,
        measure_load: Callable[[], dict[str, int]] = dict,
    ) -> None:
        """Without `multi_process`, a sync only stores the tokens that keys have spent."""
        self.multi_process = multi_process
        self.spending = Spending()
        self._database = database
        self._lease = lease
        self._measure_load = measure_load
        self._id = new_id("process")
        self._counters = ProcessCounters(alone=not multi_process)
        self._others: list[ProcessCounters] = []
        self._pending: dict[asyncio.Future[SlotDecision], tuple[SlotRequest, float]] = {}
        self._sync_needed = asyncio.Event()
        self._stopping = False
        self._database_health = DatabaseErrorSuppressor(
            "This process now enforces limits, budgets and concurrency by itself.", "Limits are shared again."
        )

    def slots_in_use(self, name: str) -> int:
        """In all processes. The figures of the others may be a second old, here and in the next two methods."""
        return sum(counters.slots_in_use.get(name, 0) for counters in (self._counters, *self._others))

    def requests_in_last_minute(self, name: str) -> int:
        now, own = time.monotonic(), self._counters
        return sum(
            count
            for counters in (own, *self._others)
            for second, count in counters.requests_by_second.get(name, {}).items()
            if second + counters.clock_offset - own.clock_offset + MINUTE > now
        )

    def total_load(self) -> Counter[str]:
        return sum((Counter(other.load) for other in self._others), Counter(self._measure_load()))

    async def read_spent(self, key_id: str, period: Interval) -> int:
        """The key's tokens in this period, with those that other processes have stored."""
        if self.multi_process:
            self.spending.merge_stored(await self._database.read(read_spending, key_id))
        return self.spending.tokens_spent(key_id, period)

    async def acquire(self, slot_request: SlotRequest, max_wait: float) -> SlotDecision:
        """`max_wait` is how long to wait for a slot that another process holds. The caller must release it."""
        if self._counters.alone:
            return self._decide_and_take_slot_locally(slot_request)
        future: asyncio.Future[SlotDecision] = asyncio.get_running_loop().create_future()
        self._pending[future] = slot_request, slot_request.since + max_wait
        self._sync_needed.set()
        try:
            return await future
        except asyncio.CancelledError:
            if not future.cancelled() and future.result() is GRANTED:
                self.release(slot_request)
            raise
        finally:
            self._pending.pop(future, None)

    def preview(self, request: SlotRequest) -> SlotDecision:
        """Decide by this process's counters only. It takes no slot, so a later `acquire` may still refuse."""
        return self._counters.decide(request, (), time.monotonic())

    def release(self, slot_request: SlotRequest) -> None:
        if slot_request.at_once is not None or slot_request.reservation:
            self._counters.release(slot_request)
            self._request_sync()

    def add(self, name: str, count: int) -> None:
        """Count slots that were taken without `acquire`. A negative count releases slots."""
        self._counters.add(name, count)
        self._request_sync()

    def spend(self, key_id: str, period: Interval, tokens: int) -> None:
        self.spending.unwritten[key_id, period] += tokens
        self._request_sync()

    async def run(self) -> None:
        """Sync until `stop` is called, then end this process's lease."""
        while not self._stopping:
            self._sync_needed.clear()
            self._counters.drop_request_counts_older_than_a_minute(time.monotonic())
            await self._sync_with_database(self._lease)
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._sync_needed.wait(), _POLL_INTERVAL if self._pending else min(1.0, self._lease / 8)
                )
        if not self._database_health.error:
            await self._sync_with_database(0)

    def stop(self) -> None:
        self._stopping = True
        self._sync_needed.set()

    def _request_sync(self) -> None:
        if not self._counters.alone:
            self._sync_needed.set()

    def _decide_and_take_slot_locally(self, slot_request: SlotRequest) -> SlotDecision:
        now = time.monotonic()
        spent = self.spending.tokens_spent_in_reservation_period(slot_request)
        if (decision := self._counters.decide(slot_request, self._others, now, spent)) is GRANTED:
            self._counters.take(slot_request, now)
        return decision

    def _is_blocked_by_running_requests(self, slot_request: SlotRequest, decision: SlotDecision | None) -> bool:
        """Whether running requests hold what this one needs."""
        if decision is NO_BUDGET and slot_request.reservation:
            return self.spending.tokens_spent_in_reservation_period(slot_request) < slot_request.reservation.budget
        return decision is FULL

    async def _sync_with_database(self, lease: float) -> None:
        if not (self.multi_process or self.spending.unwritten):
            return
        futures = list(self._pending)
        self._counters.load = self._measure_load()
        sync_request = SyncRequest(
            process=self._id,
            lease=lease,
            counters=msgspec.convert(msgspec.to_builtins(self._counters), ProcessCounters)
            if self.multi_process
            else None,
            slot_requests=[slot_request for slot_request, _ in self._pending.values()],
            spending=dict(self.spending.unwritten),
        )
        with self._database_health:
            self._apply_sync_result(sync_request, futures, await self._database.write(sync_limits, sync_request))
        if self._database_health.error:
            self._counters.alone, self._others = True, []
        if self._counters.alone:
            for future, (slot_request, _) in self._pending.items():
                if not future.done():
                    future.set_result(self._decide_and_take_slot_locally(slot_request))

    def _apply_sync_result(
        self, sync_request: SyncRequest, futures: list[asyncio.Future[SlotDecision]], result: SyncResult
    ) -> None:
        self.spending.unwritten -= Counter(sync_request.spending)
        self.spending.merge_stored(result.spent)
        if sync_request.counters is None:
            return
        if self._counters.alone and not result.alone:
            self._sync_needed.set()  # The new process waits for this process's current counters.
        self._counters.alone, self._counters.clock_offset, self._others = (
            result.alone,
            sync_request.counters.clock_offset,
            result.others,
        )
        now = time.monotonic()
        for future, slot_request, decision in zip(futures, sync_request.slot_requests, result.decisions, strict=True):
            if future.done():
                self._sync_needed.set()  # The client has disconnected, so the counters just written are wrong.
            elif decision is GRANTED:
                self._counters.take(slot_request, now)
                future.set_result(decision)
            elif self._is_blocked_by_running_requests(slot_request, decision) and now < self._pending[future][1]:
                continue
            elif decision:
                future.set_result(decision)
                self._sync_needed.set()


class SharedSlots:
    """Lets a concurrency queue take its slots from `SharedLimits`."""

    def __init__(self, shared_limits: SharedLimits, name: str) -> None:
        self.name = name
        self._shared_limits = shared_limits

    async def take(self, slots: int, max_wait: float) -> bool:
        slot_request = SlotRequest(name=self.name, since=time.monotonic(), at_once=slots)
        # A single process refuses without waiting, so try again. That happens after a reload that lowered the
        # number of slots, or around a database outage.
        while await self._shared_limits.acquire(slot_request, max_wait) is not GRANTED:
            if time.monotonic() >= slot_request.since + max_wait:
                return False
            await asyncio.sleep(_POLL_INTERVAL)
        return True

    def add(self, count: int) -> None:
        self._shared_limits.add(self.name, count)
