"""Synchronise limits in one transaction.

It reads the other processes' counters, decides the pending slot requests, and writes this process's counters.
"""

import time
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from gateway.access.limits.counters import GRANTED, MINUTE, ProcessCounters, SlotDecision, SlotRequest
from gateway.access.limits.spending import Spending
from gateway.store.access_rows import Interval

if TYPE_CHECKING:
    from sqlalchemy import Connection


class SyncRequest(Struct, frozen=True, kw_only=True):
    process: str
    lease: float  # Seconds for which these counters stay valid. It is 0 when the process stops.
    counters: ProcessCounters | None  # A copy. None if there is only one process: then only spending is stored.
    slot_requests: list[SlotRequest]
    spending: dict[tuple[str, Interval], int]


class SyncResult(Struct, kw_only=True):
    spent: dict[str, tuple[int, int]]
    decisions: list[SlotDecision | None]  # None while another process may still be granting slots without a query.
    others: list[ProcessCounters] = []
    alone: bool = True


def sync_limits(connection: "Connection", sync_request: SyncRequest) -> SyncResult:
    from gateway.store import keys, processes

    now = processes.lock(connection, sync_request.lease) if sync_request.counters else 0.0
    keys.spend(connection, sync_request.spending)
    key_ids = {slot_request.name for slot_request in sync_request.slot_requests if slot_request.name.startswith("key_")}
    result = SyncResult(
        spent=keys.spent(connection, key_ids | {key_id for key_id, _ in sync_request.spending}), decisions=[]
    )
    if (counters := sync_request.counters) is None:
        return result

    counters.clock_offset = now - time.monotonic()
    written, written_until = None, 0.0
    for process, alive_until, text in processes.list_all(connection):
        other = msgspec.json.decode(text, type=ProcessCounters)
        if process == sync_request.process:
            written, written_until = other, alive_until
        elif alive_until > now:
            result.others.append(other)
            result.alone = False
        elif alive_until + MINUTE > now:
            # Its slots are free again, and its requests still count for their minute.
            result.others.append(
                ProcessCounters(clock_offset=other.clock_offset, requests_by_second=other.requests_by_second)
            )
        else:
            processes.remove(connection, process)

    result.decisions = _decide_and_take_slots(counters, sync_request.slot_requests, result, now - counters.clock_offset)
    # A process that was alone keeps the flag until its next sync, because until then it may grant slots by itself.
    counters.alone |= result.alone
    # A waiting request causes many syncs with the same counters. Skip those writes, since each costs a disk flush.
    is_fresh = sync_request.lease > 0 and written_until > now + sync_request.lease * 0.8
    if not (is_fresh and written and msgspec.structs.replace(written, clock_offset=counters.clock_offset) == counters):
        processes.put(
            connection, sync_request.process, now + sync_request.lease, msgspec.json.encode(counters).decode()
        )
    return result


def read_spending(connection: "Connection", key_id: str) -> dict[str, tuple[int, int]]:
    from gateway.store import keys

    return keys.spent(connection, {key_id})


def _decide_and_take_slots(
    counters: ProcessCounters, slot_requests: list[SlotRequest], result: SyncResult, now: float
) -> list[SlotDecision | None]:
    must_wait = any(other.alone for other in result.others)
    spending = Spending()
    spending.merge_stored(result.spent)
    decisions: list[SlotDecision | None] = []
    for slot_request in slot_requests:
        spent = spending.tokens_spent_in_reservation_period(slot_request)
        decisions.append(decision := None if must_wait else counters.decide(slot_request, result.others, now, spent))
        if decision is GRANTED:
            counters.take(slot_request, now)
        elif decision is None or decision.kind == "full":
            counters.waiting.setdefault(slot_request.name, []).append(slot_request.since)
    return decisions
