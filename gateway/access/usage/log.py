"""`UsageLog`: one row per request. Rows are buffered in bounded memory and written in batches in the background."""

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gateway.access.database_health import DatabaseErrorSuppressor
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
MAX_UNAUTHENTICATED_ROWS = 600  # Rows per minute for requests with no known key, so that they cannot fill the disk.
_FLUSH_INTERVAL = 1.0
_PRUNE_INTERVAL = 3600.0
_BATCH_SIZE = 2000
_ROW_BYTES = 500  # The size of a row without its long texts.
_SWITCHING_PROTOCOLS = 101  # A WebSocket connection gets no row. Each of its turns gets one.
_DAY = 24 * 3600


class UsageLog:
    def __init__(self, database: Database, environment: Environment) -> None:
        self.enabled = Var.GATEWAY_USAGE_LOG.read(environment)
        self._database = database
        self._retention = Var.GATEWAY_USAGE_RETENTION_DAYS.read(environment) * _DAY
        self._redactor = (
            Redactor(environment) if Var.GATEWAY_USAGE_TOOL_CONTENT.read(environment) and self.enabled else None
        )
        self._content: dict[str, ToolContent] = {}
        self._parent_ids: set[str] = set()  # Running requests whose job or shared call writes the row for them.
        self._rows: list[UsageRow] = []
        self._pending_bytes = self._lost = 0
        self._unauthenticated = (0, 0)  # The current minute, and the number of such requests in it.
        self._next_prune_at = 0.0
        self._flushing = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._database_health = DatabaseErrorSuppressor(
            "Rows of the usage log wait in memory.", "The usage log is written again."
        )

    def track(self, context: RequestContext) -> None:
        if self.enabled:
            context.on_end.append(self._buffer_row_if_logged)
            # A job, or a call that retries share, has its request's id and a suffix.
            if parent := context.id.rpartition("-")[0]:
                self._parent_ids.add(parent)

    def track_unauthenticated(self, context: RequestContext) -> None:
        minute = int(time.monotonic() // 60)
        self._unauthenticated = minute, (self._unauthenticated[1] if minute == self._unauthenticated[0] else 0) + 1
        if self._unauthenticated[1] <= MAX_UNAUTHENTICATED_ROWS:
            self.track(context)

    def record_tool_results(self, turn: Turn, context: RequestContext) -> None:
        if self._redactor:
            self._content.setdefault(context.id, ToolContent()).record_tool_results(turn)

    def add_reply_hooks(self, plan: Plan, context: RequestContext) -> Plan:
        content = self._content.get(context.id)
        return replace(plan, postprocessors=(*plan.postprocessors, content.record_tool_calls)) if content else plan

    async def flush(self) -> None:
        """Write the buffered rows. If the database is down, they stay in memory."""
        async with self._flushing:
            for _ in range(0, len(self._rows), _BATCH_SIZE):
                batch = self._rows[:_BATCH_SIZE]
                with self._database_health:
                    await self._database.write(_append, batch, self._retention)
                if self._database_health.error:
                    return
                del self._rows[: len(batch)]
                self._pending_bytes -= sum(map(_row_size, batch))
                self._log_lost_rows(0)

    async def run(self) -> None:
        """Write rows until `stop` is called, then write the remaining ones."""
        while not self._stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), _FLUSH_INTERVAL)
            # An idle gateway does not touch its database, so expired rows are deleted only when new ones come.
            if self._rows:
                await self.flush()
                await self._prune()
        if not self._database_health.error:
            await self.flush()
        self._log_lost_rows(len(self._rows))

    def stop(self) -> None:
        self._stopping.set()

    def _buffer_row_if_logged(self, context: RequestContext) -> None:
        content = self._content.pop(context.id, None)
        if context.id in self._parent_ids or (context.status == _SWITCHING_PROTOCOLS and not context.error):
            self._parent_ids.discard(context.id)
            return
        if self._pending_bytes >= MAX_WAITING:
            if not self._lost:
                log.error("The usage log cannot be written and its memory is full. New rows are lost.")
            self._lost += 1
            return
        row = usage_row(context)
        if content and self._redactor:
            row.tool_content = content.as_json(self._redactor)
        self._rows.append(row)
        self._pending_bytes += _row_size(row)

    async def _prune(self) -> None:
        if (
            self._database.settings.delete_expired
            and time.monotonic() >= self._next_prune_at
            and not self._database_health.error
        ):
            with self._database_health:
                if not await self._database.write(_prune, self._retention):
                    self._next_prune_at = time.monotonic() + _PRUNE_INTERVAL

    def _log_lost_rows(self, unwritten: int) -> None:
        if lost := self._lost + unwritten:
            log.error("%d row(s) of the usage log were lost, because the database was not available.", lost)
            self._lost = 0


def _row_size(row: UsageRow) -> int:
    return _ROW_BYTES + len(row.message or "") + len(row.tools or "") + len(row.tool_content or "")


def _append(connection: "Connection", rows: list[UsageRow], retention: float) -> None:
    from gateway.store import usage

    usage.append(connection, rows, retention)


def _prune(connection: "Connection", retention: float) -> bool:
    from gateway.store import usage

    return usage.prune(connection, retention, _BATCH_SIZE)
