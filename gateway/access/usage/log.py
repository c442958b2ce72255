"""`UsageLog`: one row a request, gathered in bounded memory and written in batches, off the request's path."""

import asyncio
import dataclasses
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from gateway.access.database_health import DatabaseHealth
from gateway.access.usage.rows import usage_row
from gateway.access.usage.tool_content import Redactor, ToolContent
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.plan import Plan
from gateway.core.turn import Turn
from gateway.core.variables import Var
from gateway.store.access_rows import UsageRow
from gateway.store.database import Database
from gateway.telemetry.log import log

if TYPE_CHECKING:
    from sqlalchemy import Connection

MAX_WAITING = 16 * 1024 * 1024  # Bytes of rows that wait for the database, roughly.
MAX_STRANGERS = 600  # Rows a minute for requests with no known key, so that they cannot fill the disk.
_FLUSH_EVERY = 1.0
_PRUNE_EVERY = 3600.0
_BATCH = 2000
_ROW = 500  # The bytes of a row, its longer texts aside.
_UPGRADED = 101  # A WebSocket is no request: each of its turns is.
_DAY = 24 * 3600


class UsageLog:
    def __init__(self, database: Database, environment: Environment) -> None:
        self.enabled = Var.GATEWAY_USAGE_LOG.read(environment)
        self._database = database
        self._retention = Var.GATEWAY_USAGE_RETENTION_DAYS.read(environment) * _DAY
        self._mask = (
            Redactor(environment) if Var.GATEWAY_USAGE_TOOL_CONTENT.read(environment) and self.enabled else None
        )
        self._content: dict[str, ToolContent] = {}
        self._handed_on: set[str] = set()  # Requests under way whose row will be that of their job or call.
        self._rows: list[UsageRow] = []
        self._weight = self._lost = 0
        self._strangers = (0, 0)  # A minute, and their rows in it.
        self._next_pruning = 0.0
        self._flushing = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._outage = DatabaseHealth("Rows of the usage log wait in memory.", "The usage log is written again.")

    def track(self, context: RequestContext) -> None:
        if self.enabled:
            context.on_end.append(self._note)
            # A job, or a call that retries share, has its request's id and a suffix.
            if parent := context.id.rpartition("-")[0]:
                self._handed_on.add(parent)

    def track_unauthenticated(self, context: RequestContext) -> None:
        minute = int(time.monotonic() // 60)
        self._strangers = minute, (self._strangers[1] if minute == self._strangers[0] else 0) + 1
        if self._strangers[1] <= MAX_STRANGERS:
            self.track(context)

    def note_results(self, turn: Turn, context: RequestContext) -> None:
        if self._mask:
            self._content.setdefault(context.id, ToolContent()).note_results(turn)

    def observe_plan(self, plan: Plan, context: RequestContext) -> Plan:
        content = self._content.get(context.id)
        return dataclasses.replace(plan, stages=(*plan.stages, content.note_calls)) if content else plan

    async def flush(self) -> None:
        """Writes the rows that are there now. If the database is down, they stay."""
        async with self._flushing:
            for _ in range(0, len(self._rows), _BATCH):
                batch = self._rows[:_BATCH]
                with self._outage:
                    await self._database.write(_append, batch, self._retention)
                if self._outage.error:
                    return
                del self._rows[: len(batch)]
                self._weight -= sum(map(_weight, batch))
                self._report(0)

    async def keep_writing(self) -> None:
        """Runs until `stop`, and then writes the rest."""
        while not self._stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), _FLUSH_EVERY)
            # An idle gateway leaves its database alone, so old rows go when new ones come.
            if self._rows:
                await self.flush()
                await self._prune()
        if not self._outage.error:
            await self.flush()
        self._report(len(self._rows))

    def stop(self) -> None:
        self._stopping.set()

    def _note(self, context: RequestContext) -> None:
        content = self._content.pop(context.id, None)
        if context.id in self._handed_on or (context.status == _UPGRADED and not context.error):
            self._handed_on.discard(context.id)
            return
        if self._weight >= MAX_WAITING:
            if not self._lost:
                log.error("The usage log cannot be written and its memory is full. New rows are lost.")
            self._lost += 1
            return
        entry = usage_row(context)
        if content and self._mask:
            entry.tool_content = content.as_json(self._mask)
        self._rows.append(entry)
        self._weight += _weight(entry)

    async def _prune(self) -> None:
        if self._database.settings.sweeps and time.monotonic() >= self._next_pruning and not self._outage.error:
            with self._outage:
                if not await self._database.write(_prune, self._retention):
                    self._next_pruning = time.monotonic() + _PRUNE_EVERY

    def _report(self, unwritten: int) -> None:
        if lost := self._lost + unwritten:
            log.error("%d row(s) of the usage log were lost, because the database could not take them.", lost)
            self._lost = 0


def _weight(entry: UsageRow) -> int:
    return _ROW + len(entry.message or "") + len(entry.tools or "") + len(entry.tool_content or "")


def _append(connection: "Connection", entries: list[UsageRow], retention: float) -> None:
    from gateway.store import usage

    usage.append(connection, entries, retention)


def _prune(connection: "Connection", retention: float) -> bool:
    from gateway.store import usage

    return usage.prune(connection, retention, _BATCH)
