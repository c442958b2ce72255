"""Background jobs.

A job's state is in the database only. The process that runs it writes its events there and renews a lease. Readers on
any replica read the events from there, so they all see the same sequence. The process that cancels a job, or finds that
its lease has expired, writes the final event. The running process sees that at its next write, and stops.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial

import msgspec

from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.pipeline.child_context import finish_request_on_exit
from gateway.pipeline.reply import DeltaSource, Reply, stream_with_heartbeats
from gateway.protocols.base import Json, Writer
from gateway.protocols.responses.stored_items import as_failed_response, build_terminal_event
from gateway.stateful.history import not_found
from gateway.stateful.storing import PendingResponse, encode_without_output, load_response_with_output
from gateway.store.errors import StoreError
from gateway.store.records import RESPONSE, StoredObject
from gateway.store.response_store import OwnerQueries, ResponseStore
from gateway.telemetry import finish_request

LEASE = 30.0  # Seconds without a write after which a job counts as dead. It also allows for clock skew.
METHOD, ROUTE = "JOB", "/responses"

_WRITE_INTERVAL = 1.0  # In seconds. A cancel from another replica takes this long to arrive.
_STREAM_WRITE_INTERVAL = 0.05  # For a job with `stream: true` that has new events.


class Jobs:
    def __init__(self, response_store: ResponseStore, heartbeat: float) -> None:
        self._response_store = response_store
        self._heartbeat = heartbeat
        self._running: dict[str, _Job] = {}

    async def start(
        self, pending: PendingResponse, source: DeltaSource, writer: Writer, context: RequestContext, *, stream: bool
    ) -> Json:
        """Return the initial response. From then on, the job is responsible for finishing `context`."""
        first = writer.start()
        response: Json = first[0]["response"]

        def register(store: OwnerQueries) -> None:
            pending.store(store, response)
            store.jobs.add(pending.id, LEASE)
            _store_events(store, pending.id, first)

        await self._response_store.write(context.owner, register)
        job = _Job(
            self._response_store,
            pending,
            _ReplyWithoutStartEvents(source, writer, context, stream=stream),
            self._heartbeat,
        )
        self._running[pending.id] = job
        job.task.add_done_callback(partial(self._on_job_done, pending.id, context))
        return response

    async def get(self, owner: str, response_id: str) -> Json:
        """Return a stored response, whether or not it is a background one."""

        def read(store: OwnerQueries) -> Json | None:
            found = require_stored_response(store, response_id)
            return None if is_lease_expired(found) else load_response_with_output(store, response_id, found)

        return await self._response_store.read(owner, read) or await self.fail_abandoned(owner, response_id)

    async def cancel(self, owner: str, response_id: str) -> Json:
        def end(store: OwnerQueries) -> Json:
            found = require_stored_response(store, response_id, lock=True)
            if store.jobs.last_event(response_id) is None:
                raise invalid(
                    None,
                    "Only a background response can be cancelled. To stop any other response, close its connection.",
                )
            response = load_response_with_output(store, response_id, found)
            return (
                _store_job_ending(store, response_id, found, {**response, "status": "cancelled"})
                if found.lease_until
                else response
            )

        response = await self._response_store.write(owner, end)
        self.stop(response_id)
        return response

    async def fail_abandoned(self, owner: str, response_id: str, *, immediately: bool = False) -> Json:
        """Mark a job as failed if its process has died."""

        def end(store: OwnerQueries) -> Json:
            found = require_stored_response(store, response_id, lock=True)
            response = load_response_with_output(store, response_id, found)
            if is_lease_expired(found) or (immediately and found.lease_until):
                error = GatewayError(
                    ErrorCode.INTERNAL_ERROR, "The gateway stopped before this job ended. Send it again."
                )
                return _store_job_ending(store, response_id, found, as_failed_response(response, error))
            return response

        return await self._response_store.write(owner, end)

    def stop(self, response_id: str) -> None:
        """Stops a job of this process that has been ended in the store."""
        if job := self._running.get(response_id):
            job.task.cancel()

    def next_write_event(self, response_id: str) -> asyncio.Event | None:
        """Set when a job of this process next writes or ends."""
        return job.wrote if (job := self._running.get(response_id)) else None

    async def close(self) -> None:
        running = list(self._running.items())
        for _, job in running:
            job.task.cancel()
        await asyncio.gather(*(job.task for _, job in running), return_exceptions=True)
        endings = (self.fail_abandoned(job.owner, response_id, immediately=True) for response_id, job in running)
        await asyncio.gather(*endings, return_exceptions=True)

    def _on_job_done(self, response_id: str, context: RequestContext, _: object) -> None:
        self._running.pop(response_id).wrote.set()
        # This has an effect only if the task was cancelled before it started.
        finish_request(context, METHOD, ROUTE, ErrorCode.CLIENT_DISCONNECTED.status)


class _ReplyWithoutStartEvents(Reply):
    def start(self) -> list[Json]:
        return []


class _Job:
    def __init__(self, response_store: ResponseStore, pending: PendingResponse, reply: Reply, heartbeat: float) -> None:
        self.owner = reply.context.owner
        self.wrote = asyncio.Event()
        self._response_store = response_store
        self._pending = pending
        self._reply = reply
        self._unwritten: list[Json] = []
        self.task = asyncio.create_task(self._run(heartbeat))

    async def _run(self, heartbeat: float) -> None:
        with suppress(GatewayError), finish_request_on_exit(self._reply.context, METHOD, ROUTE):
            generating = asyncio.create_task(self._collect_reply_events(heartbeat))
            try:
                await self._store_events_until_done(generating)
            finally:
                generating.cancel()
                await asyncio.wait([generating])
                await self._reply.close()

    async def _collect_reply_events(self, heartbeat: float) -> None:
        async def collect(events: list[Json]) -> None:
            self._unwritten += events

        await collect(await stream_with_heartbeats(self._reply, collect, heartbeat))

    async def _store_events_until_done(self, generating: asyncio.Task[None]) -> None:
        written_at = time.monotonic()
        while self._unwritten or not generating.done():
            await asyncio.wait([generating], timeout=_STREAM_WRITE_INTERVAL if self._reply.stream else _WRITE_INTERVAL)
            if not self._unwritten and time.monotonic() - written_at < _WRITE_INTERVAL:
                continue
            batch = self._unwritten[:]
            try:
                await self._response_store.write(
                    self.owner, self._store_events_and_renew_or_finish, batch, generating.done()
                )
            except StoreError:
                if time.monotonic() - written_at > LEASE:
                    raise
                await asyncio.sleep(_WRITE_INTERVAL)
                continue
            del self._unwritten[: len(batch)]
            written_at = time.monotonic()
            self.wrote.set()
            self.wrote = asyncio.Event()
        generating.result()

    def _store_events_and_renew_or_finish(self, store: OwnerQueries, batch: list[Json], is_last: bool) -> None:
        response_id = self._pending.id
        found = store.objects.find(RESPONSE, response_id, lock=True)
        if not (found and found.lease_until):
            raise GatewayError(ErrorCode.CLIENT_DISCONNECTED, "The job was cancelled or deleted.")
        # A write may have been committed although its connection broke.
        last = store.jobs.last_event(response_id) or 0
        _store_events(store, response_id, [event for event in batch if event["sequence_number"] > last])
        if is_last:
            store.jobs.remove(response_id)
            self._pending.finish(store, found, batch[-1]["response"])
        else:
            store.jobs.renew(response_id, LEASE)


def require_stored_response(store: OwnerQueries, response_id: str, *, lock: bool = False) -> StoredObject:
    if found := store.objects.find(RESPONSE, response_id, lock=lock):
        return found
    raise not_found("response")


def is_lease_expired(found: StoredObject) -> bool:
    return found.lease_until is not None and found.lease_until < time.time()


def _store_job_ending(store: OwnerQueries, response_id: str, found: StoredObject, response: Json) -> Json:
    store.jobs.remove(response_id)
    store.objects.extend(response_id, found, (), encode_without_output(response))
    _store_events(store, response_id, [build_terminal_event(response, (store.jobs.last_event(response_id) or 0) + 1)])
    return response


def _store_events(store: OwnerQueries, response_id: str, events: list[Json]) -> None:
    if events:
        store.jobs.add_events(response_id, events[-1]["sequence_number"], msgspec.json.encode(events))
