"""`SharedLimits`: limits and slots that hold across all the processes of a gateway.

Each process keeps its own tally, and shows it to the others in a meeting, which also renews its lease.

    alone           It grants wishes by itself, with no query. A newcomer waits until it has been noticed.
    in company      Every wish is settled in a meeting. All the wishes of the moment share one.
    database down   As if alone.

The slots of a process that dies are free when its lease ends.
"""

import asyncio
import time
from collections import Counter
from contextlib import suppress

import msgspec

from gateway.access.database_health import DatabaseHealth
from gateway.access.limits.counters import FULL, GRANTED, ProcessCounters, SlotDecision, SlotRequest
from gateway.access.limits.spending import Spending
from gateway.access.limits.sync import SyncRequest, SyncResult, sync_limits
from gateway.core.ids import new_id
from gateway.store.access_rows import Interval
from gateway.store.database import Database

_POLL = 0.04  # How often a process looks for a slot that another holds.


class SharedLimits:
    def __init__(self, database: Database, *, expected: bool, lease: float) -> None:
        """Unless others are `expected`, it meets only to store what was spent."""
        self.multi_process = expected
        self.spending = Spending()
        self._database = database
        self._lease = lease
        self._id = new_id("process")
        self._tally = ProcessCounters(alone=not expected)
        self._others: list[ProcessCounters] = []
        self._wishes: dict[asyncio.Future[SlotDecision], tuple[SlotRequest, float]] = {}
        self._news = asyncio.Event()
        self._stopping = False
        self._outage = DatabaseHealth(
            "This process now enforces limits, budgets and concurrency by itself.", "Limits are shared again."
        )

    def held_elsewhere(self, name: str) -> int:
        return sum(other.held.get(name, 0) for other in self._others)

    async def acquire(self, wish: SlotRequest, max_wait: float) -> SlotDecision:
        """`max_wait` is how long to wait for a slot that another process holds. A slot must be given back."""
        if self._tally.alone:
            return self._grant_alone(wish)
        answer: asyncio.Future[SlotDecision] = asyncio.get_running_loop().create_future()
        self._wishes[answer] = wish, wish.since + max_wait
        self._news.set()
        try:
            return await answer
        except asyncio.CancelledError:
            if not answer.cancelled() and answer.result() is GRANTED and wish.at_once is not None:
                self.add(wish.name, -1)
            raise
        finally:
            self._wishes.pop(answer, None)

    def add(self, name: str, count: int) -> None:
        """Counts slots that were taken without asking or, with a negative count, gives them back."""
        self._tally.add(name, count)
        self._tell()

    def spend(self, key_id: str, period: Interval, tokens: int) -> None:
        self.spending.unwritten[key_id, period] += tokens
        self._tell()

    async def run(self) -> None:
        """Runs until `stop`, and then takes its leave."""
        while not self._stopping:
            self._news.clear()
            self._tally.forget_before(time.monotonic())
            await self._meet(self._lease)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _POLL if self._wishes else min(1.0, self._lease / 8))
        if not self._outage.error:
            await self._meet(0)

    def stop(self) -> None:
        self._stopping = True
        self._news.set()

    def _tell(self) -> None:
        if not self._tally.alone:
            self._news.set()

    def _grant_alone(self, wish: SlotRequest) -> SlotDecision:
        now = time.monotonic()
        if (verdict := self._tally.decide(wish, self._others, now)) is GRANTED:
            self._tally.take(wish, now)
        return verdict

    async def _meet(self, lease: float) -> None:
        if not (self.multi_process or self.spending.unwritten):
            return
        answers = list(self._wishes)
        agenda = SyncRequest(
            process=self._id,
            lease=lease,
            tally=msgspec.convert(msgspec.to_builtins(self._tally), ProcessCounters) if self.multi_process else None,
            wishes=[wish for wish, _ in self._wishes.values()],
            spending=dict(self.spending.unwritten),
        )
        with self._outage:
            self._follow(agenda, answers, await self._database.write(sync_limits, agenda))
        if self._outage.error:
            self._tally.alone, self._others = True, []
        if self._tally.alone:
            for answer, (wish, _) in self._wishes.items():
                if not answer.done():
                    answer.set_result(self._grant_alone(wish))

    def _follow(self, agenda: SyncRequest, answers: list[asyncio.Future[SlotDecision]], minutes: SyncResult) -> None:
        self.spending.unwritten -= Counter(agenda.spending)
        self.spending.learn(minutes.spent)
        if agenda.tally is None:
            return
        if self._tally.alone and not minutes.alone:
            self._news.set()  # The newcomer waits to hear what this process really holds.
        self._tally.alone, self._tally.shift, self._others = minutes.alone, agenda.tally.shift, minutes.others
        now = time.monotonic()
        for answer, wish, verdict in zip(answers, agenda.wishes, minutes.verdicts, strict=True):
            if answer.done():
                self._news.set()  # Its client has left, and the others have just been told otherwise.
            elif verdict is GRANTED:
                self._tally.take(wish, now)
                answer.set_result(verdict)
            elif verdict is FULL and now < self._wishes[answer][1]:
                continue
            elif verdict:
                answer.set_result(verdict)
                self._news.set()


class SharedSlots:
    """A queue's side of `SharedLimits`."""

    def __init__(self, peers: SharedLimits, name: str) -> None:
        self.name = name
        self._shared_limits = peers

    async def take(self, slots: int, max_wait: float) -> bool:
        wish = SlotRequest(name=self.name, since=time.monotonic(), at_once=slots)
        # Alone, a wish is refused at once: after a reload that lowered the slots, or the end of an outage.
        while await self._shared_limits.acquire(wish, max_wait) is not GRANTED:
            if time.monotonic() >= wish.since + max_wait:
                return False
            await asyncio.sleep(_POLL)
        return True

    def add(self, count: int) -> None:
        self._shared_limits.add(self.name, count)
