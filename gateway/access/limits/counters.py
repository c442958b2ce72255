"""The counters of one process, and the decision on a request for one more slot. This module does no I/O."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from gateway.store.access_rows import Interval

MINUTE = 60


class Reservation(Struct, frozen=True):
    """The part of a key's budget that one request sets aside while it runs."""

    tokens: int
    budget: int
    period: Interval


class SlotRequest(Struct, frozen=True, kw_only=True):
    name: str  # A key's id, or the name of a queue.
    since: float
    at_once: int | None = None
    per_minute: int | None = None
    reservation: Reservation | None = None


class SlotDecision(Struct, frozen=True):
    kind: Literal["granted", "full", "rate_limited", "no_budget"]
    wait: float = 0.0


GRANTED, FULL, NO_BUDGET = SlotDecision("granted"), SlotDecision("full"), SlotDecision("no_budget")


class ProcessCounters(Struct):
    """Times are by the process's own monotonic clock. Adding `clock_offset` gives the database's time.

    Replicas of different versions read each other's rows, so the stored field names must not change.
    """

    alone: bool = False  # The process grants slots without a query, so its stored counters may be out of date.
    clock_offset: float = field(name="shift", default=0.0)
    slots_in_use: dict[str, int] = field(name="held", default_factory=dict)
    requests_by_second: dict[str, dict[int, int]] = field(name="begun", default_factory=dict)
    waiting: dict[str, list[float]] = {}  # The time at which each waiting request arrived.
    reserved_tokens: dict[str, int] = {}
    load: dict[str, int] = {}  # Only for the status page. See `access/load.py`.

    def decide(
        self, slot_request: SlotRequest, others: Sequence["ProcessCounters"], now: float, spent: int = 0
    ) -> SlotDecision:
        """`spent` is the number of tokens that the key has used in its budget's period."""
        if slot_request.per_minute is not None and (
            wait := self._rate_limit_delay(slot_request.name, slot_request.per_minute, others, now)
        ):
            return SlotDecision("rate_limited", wait)
        if slot_request.at_once is not None:
            ahead = self.slots_in_use.get(slot_request.name, 0)
            for other in others:
                # Requests that have waited longer in another process go first.
                earlier = slot_request.since + self.clock_offset - other.clock_offset
                ahead += other.slots_in_use.get(slot_request.name, 0) + sum(
                    at < earlier for at in other.waiting.get(slot_request.name, ())
                )
            if ahead >= slot_request.at_once:
                return FULL
        if slot_request.reservation:
            # The request's own estimate is not counted. A high estimate must not make the end of a budget unusable.
            reserved = sum(counters.reserved_tokens.get(slot_request.name, 0) for counters in (self, *others))
            if spent + reserved >= slot_request.reservation.budget:
                return NO_BUDGET
        return GRANTED

    def take(self, slot_request: SlotRequest, now: float) -> None:
        if slot_request.at_once is not None:
            self.add(slot_request.name, 1)
        if slot_request.per_minute is not None:
            seconds = self.requests_by_second.setdefault(slot_request.name, {})
            seconds[int(now)] = seconds.get(int(now), 0) + 1
        if slot_request.reservation:
            _add_to_count(self.reserved_tokens, slot_request.name, slot_request.reservation.tokens)

    def release(self, slot_request: SlotRequest) -> None:
        if slot_request.at_once is not None:
            self.add(slot_request.name, -1)
        if slot_request.reservation:
            _add_to_count(self.reserved_tokens, slot_request.name, -slot_request.reservation.tokens)

    def add(self, name: str, count: int) -> None:
        _add_to_count(self.slots_in_use, name, count)

    def drop_request_counts_older_than_a_minute(self, now: float) -> None:
        recent = {
            name: {second: count for second, count in seconds.items() if second + MINUTE > now}
            for name, seconds in self.requests_by_second.items()
        }
        self.requests_by_second = {name: seconds for name, seconds in recent.items() if seconds}

    def _rate_limit_delay(self, name: str, limit: int, others: Sequence["ProcessCounters"], now: float) -> float:
        all_counters = (self, *others)
        if sum(sum(counters.requests_by_second.get(name, {}).values()) for counters in all_counters) < limit:
            return 0.0
        ends = [
            (second + counters.clock_offset - self.clock_offset + MINUTE, count)
            for counters in all_counters
            for second, count in counters.requests_by_second.get(name, {}).items()
        ]
        # A request is allowed once the latest `limit` requests are no longer all within the last minute.
        for end, count in sorted(ends, reverse=True):
            if (limit := limit - count) <= 0:
                return max(0.0, end - now)
        return 0.0


def _add_to_count(counts: dict[str, int], name: str, change: int) -> None:
    if count := counts.pop(name, 0) + change:
        counts[name] = count
