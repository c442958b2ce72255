"""A meeting: one transaction in which a process reads the others' tallies, settles its wishes and writes its own."""

import time
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from gateway.access.limits.counters import GRANTED, MINUTE, ProcessCounters, SlotDecision, SlotRequest
from gateway.store.access_rows import Interval

if TYPE_CHECKING:
    from sqlalchemy import Connection


class SyncRequest(Struct, frozen=True, kw_only=True):
    process: str
    lease: float  # How long the others are to believe this tally. With 0 the process takes its leave.
    tally: ProcessCounters | None  # A copy. None where there can be no others, and only budgets are kept.
    wishes: list[SlotRequest]
    spending: dict[tuple[str, Interval], int]


class SyncResult(Struct, kw_only=True):
    spent: dict[str, tuple[int, int]]
    verdicts: list[SlotDecision | None]  # None while another process may still be granting wishes by itself.
    others: list[ProcessCounters] = []
    alone: bool = True


def sync_limits(connection: "Connection", agenda: SyncRequest) -> SyncResult:
    from gateway.store import keys, processes

    now = processes.lock(connection, agenda.lease) if agenda.tally else 0.0
    keys.spend(connection, agenda.spending)
    asked = {wish.name for wish in agenda.wishes if wish.name.startswith("key_")}
    minutes = SyncResult(spent=keys.spent(connection, asked | {key_id for key_id, _ in agenda.spending}), verdicts=[])
    if (tally := agenda.tally) is None:
        return minutes

    tally.shift = now - time.monotonic()
    written, written_until = None, 0.0
    for process, alive_until, text in processes.every(connection):
        other = msgspec.json.decode(text, type=ProcessCounters)
        if process == agenda.process:
            written, written_until = other, alive_until
        elif alive_until > now:
            minutes.others.append(other)
            minutes.alone = False
        elif alive_until + MINUTE > now:
            # Its slots are free again, and its requests still count for their minute.
            minutes.others.append(ProcessCounters(shift=other.shift, begun=other.begun))
        else:
            processes.forget(connection, process)

    minutes.verdicts = _settle(tally, agenda.wishes, minutes.others, now - tally.shift)
    # One that was alone goes on saying so until it has stopped acting so, which is by its next meeting.
    tally.alone |= minutes.alone
    # A wait is many meetings with nothing new to say, and a write costs a flush to the disk.
    is_fresh = agenda.lease > 0 and written_until > now + agenda.lease * 0.8
    if not (is_fresh and written and msgspec.structs.replace(written, shift=tally.shift) == tally):
        processes.put(connection, agenda.process, now + agenda.lease, msgspec.json.encode(tally).decode())
    return minutes


def _settle(
    tally: ProcessCounters, wishes: list[SlotRequest], others: list[ProcessCounters], now: float
) -> list[SlotDecision | None]:
    unsure = any(other.alone for other in others)
    verdicts: list[SlotDecision | None] = []
    for wish in wishes:
        verdicts.append(verdict := None if unsure else tally.decide(wish, others, now))
        if verdict is GRANTED:
            tally.take(wish, now)
        elif verdict is None or verdict.kind == "full":
            tally.waiting.setdefault(wish.name, []).append(wish.since)
    return verdicts
