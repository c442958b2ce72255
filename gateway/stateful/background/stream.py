"""Reading a background job, as the reply to the request that started it or to one that resumes it."""

import asyncio
from contextlib import suppress

import msgspec

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError, invalid
from gateway.protocols.base import Json
from gateway.protocols.responses.stored_items import as_failed_response, build_terminal_event
from gateway.protocols.responses.writer import ResponseWriter
from gateway.stateful.background.jobs import Jobs, is_lease_expired, require_stored_response
from gateway.stateful.storing import load_response_with_output
from gateway.store.records import StoredObject
from gateway.store.response_store import OwnerQueries, ResponseStore

_POLL_INTERVAL = 0.2  # For a job of another process.
_LOCAL_POLL_INTERVAL = 5.0  # For a job of this process, which also signals each write.
_TERMINAL = ("response.completed", "response.incomplete", "response.failed")


class JobEventReader:
    def __init__(
        self,
        response_store: ResponseStore,
        jobs: Jobs,
        response_id: str,
        response: Json,
        context: RequestContext,
        after: int | None,
    ) -> None:
        """If `after` is None, this is a non-streaming reply with the response's current state."""
        self.stream = after is not None
        self.finished = False
        self._response_store = response_store
        self._jobs = jobs
        self._id = response_id
        self._response = response
        self._context = context
        self._after = -1 if after is None else after

    @classmethod
    async def resume(
        cls, response_store: ResponseStore, jobs: Jobs, response_id: str, context: RequestContext, after: int
    ) -> "JobEventReader":
        def read(store: OwnerQueries) -> Json:
            found = require_stored_response(store, response_id)
            if store.jobs.last_event(response_id) is None:
                raise invalid("stream", "Only a background response can be streamed again. Remove `stream`.")
            return load_response_with_output(store, response_id, found)

        return cls(response_store, jobs, response_id, await response_store.read(context.owner, read), context, after)

    def start(self) -> list[Json]:
        return []

    def heartbeat(self) -> list[Json]:
        return []  # The job's stored events already include heartbeats.

    def encode_sse(self, events: list[Json]) -> bytes:
        return ResponseWriter({}).encode_sse(events)

    async def read(self) -> list[Json]:
        try:
            return await self._wait_for_events()
        except GatewayError as error:
            self.finished, self._context.error = True, error
            return [build_terminal_event(as_failed_response(self._response, error), self._after + 1)]

    async def collect(self) -> Json:
        return self._response

    async def close(self) -> None:
        self.finished = True

    async def _wait_for_events(self) -> list[Json]:
        next_write_event = self._jobs.next_write_event(self._id)
        found, events = await self._response_store.read(self._context.owner, self._query_new_events, self._after)
        if events:
            self._after, self.finished = events[-1]["sequence_number"], events[-1]["type"] in _TERMINAL
        elif found.lease_until is None:
            self.finished = True
        elif is_lease_expired(found):
            await self._jobs.fail_abandoned(self._context.owner, self._id)
        elif next_write_event:
            with suppress(TimeoutError):
                await asyncio.wait_for(next_write_event.wait(), _LOCAL_POLL_INTERVAL)
        else:
            await asyncio.sleep(_POLL_INTERVAL)
        return events

    def _query_new_events(self, store: OwnerQueries, after: int) -> tuple[StoredObject, list[Json]]:
        found = require_stored_response(store, self._id)
        events = (event for batch in store.jobs.events_after(self._id, after) for event in msgspec.json.decode(batch))
        return found, [event for event in events if event["sequence_number"] > after]
