"""What one process holds, and whether a request for one more slot is granted. It does no I/O."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

MINUTE = 60


class SlotRequest(Struct, frozen=True, kw_only=True):
    name: str  # A key's id, or the name of a queue.
    since: float
    at_once: int | None = None
    per_minute: int | None = None


class SlotDecision(Struct, frozen=True):
    kind: Literal["granted", "full", "too often"]
    wait: float = 0.0


GRANTED, FULL = SlotDecision("granted"), SlotDecision("full")


class ProcessCounters(Struct):
    """Its times are by its own process's monotonic clock. Adding `shift` gives the database's."""

    alone: bool = False  # It grants wishes without asking, so its counts may be out of date.
    shift: float = 0.0
    held: dict[str, int] = {}
    begun: dict[str, dict[int, int]] = {}  # Requests, by the second in which they began.
    waiting: dict[str, list[float]] = {}

    def decide(self, wish: SlotRequest, others: Sequence["ProcessCounters"], now: float) -> SlotDecision:
        if wish.per_minute is not None and (wait := self._wait_for_room(wish.name, wish.per_minute, others, now)):
            return SlotDecision("too often", wait)
        if wish.at_once is not None:
            ahead = self.held.get(wish.name, 0)
            for other in others:
                # Those who have waited longer elsewhere go first.
                earlier = wish.since + self.shift - other.shift
                ahead += other.held.get(wish.name, 0) + sum(at < earlier for at in other.waiting.get(wish.name, ()))
            if ahead >= wish.at_once:
                return FULL
        return GRANTED

    def take(self, wish: SlotRequest, now: float) -> None:
        if wish.at_once is not None:
            self.add(wish.name, 1)
        if wish.per_minute is not None:
            seconds = self.begun.setdefault(wish.name, {})
            seconds[int(now)] = seconds.get(int(now), 0) + 1

    def add(self, name: str, count: int) -> None:
        if held := self.held.pop(name, 0) + count:
            self.held[name] = held

    def forget_before(self, now: float) -> None:
        recent = {
            name: {second: count for second, count in seconds.items() if second + MINUTE > now}
            for name, seconds in self.begun.items()
        }
        self.begun = {name: seconds for name, seconds in recent.items() if seconds}

    def _wait_for_room(self, name: str, most: int, others: Sequence["ProcessCounters"], now: float) -> float:
        tallies = (self, *others)
        if sum(sum(tally.begun.get(name, {}).values()) for tally in tallies) < most:
            return 0.0
        ends = [
            (second + tally.shift - self.shift + MINUTE, count)
            for tally in tallies
            for second, count in tally.begun.get(name, {}).items()
        ]
        # There is room once the latest `most` requests are no longer all within the last minute.
        for end, count in sorted(ends, reverse=True):
            if (most := most - count) <= 0:
                return max(0.0, end - now)
        return 0.0
