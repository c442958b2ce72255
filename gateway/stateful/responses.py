"""`ResponsesService`: chooses the stages for a Responses request that has state, and stores its reply."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.recording import current_recording
from gateway.core.settings import Settings
from gateway.core.turn import Turn
from gateway.pipeline.child_context import child_context, finish_request_on_exit
from gateway.pipeline.reply import Reply, ReplyStream
from gateway.pipeline.run import Pipeline
from gateway.protocols.base import Decoded, Json
from gateway.protocols.responses.compacted import CompactionWriter
from gateway.protocols.responses.decode import CompactionRequest, ResponsesRequest
from gateway.protocols.responses.stored_items import item_with_defaults, survives_compaction
from gateway.protocols.responses.wire import items as wire
from gateway.stateful.background.jobs import METHOD, ROUTE, Jobs
from gateway.stateful.background.stream import JobEventReader
from gateway.stateful.cleanup import purge, run_cleanup
from gateway.stateful.crud import delete_response
from gateway.stateful.history import (
    History,
    history_for_capture,
    history_from_capture,
    history_size_in_bytes,
    load_stored_history,
    no_previous_response_error,
    not_found,
    reject_stale_tool_output,
    reject_unsupported,
    resolve_references,
    to_history_items_with_unique_ids,
)
from gateway.stateful.idempotency.calls import IdempotentCalls, IdempotentRequest
from gateway.stateful.input_items import InputItems
from gateway.stateful.socket_history import SocketHistory, reject_outputs_without_calls
from gateway.stateful.stages import HistoryLoader, optional_stages
from gateway.stateful.storing import PendingResponse, StoringReply
from gateway.store.database import Database
from gateway.store.errors import StoreError
from gateway.store.response_store import OwnerQueries, ResponseStore

T = TypeVar("T")

_DISCONNECT_NOTICE_TIME = 0.25  # Seconds in which a process notices a disconnect, and stores that response.
_POLL_INTERVAL = 0.02
_NOT_FOUND = (ErrorCode.NOT_FOUND, ErrorCode.PREVIOUS_RESPONSE_NOT_FOUND)


def needs_storage_or_stages(request: ResponsesRequest) -> bool:
    """If not, the request goes straight to the pipeline."""
    return request.stored or request.needs_history or bool(optional_stages(request))


class ResponsesService:
    def __init__(self, settings: Settings, pipeline: Pipeline, database: Database) -> None:
        self.response_store = ResponseStore(database)
        self.jobs = Jobs(self.response_store, settings.heartbeat)
        self.limit = settings.max_body  # A stored history may be as large as a body.
        self.input_items = InputItems(2 * self.limit)  # The history plus the request body.
        self._multi_process = database.settings.is_shared(settings.workers)
        self._pipeline = pipeline
        self._idempotency = IdempotentCalls(self.response_store, settings.heartbeat)
        # Responses that are running and will be stored, by owner and id.
        self._running: WeakValueDictionary[tuple[str, str], StoringReply] = WeakValueDictionary()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        cleanup = asyncio.create_task(run_cleanup(self.response_store))
        try:
            yield
        finally:
            cleanup.cancel()
            await self._idempotency.close()
            await self.jobs.close()

    async def run(
        self, request: ResponsesRequest, context: RequestContext, socket_history: SocketHistory | None = None
    ) -> ReplyStream:
        """Returns when the provider has accepted the request. The reply must then be closed."""
        if socket_history and request.stored and socket_history.past(request.request.previous_response_id):
            request = _disable_storing_or_refuse(request)
        history = HistoryLoader(partial(self._load_history_and_check_store, request, socket_history))
        run = partial(self._pipeline.run, request, stages=optional_stages(request), load_turn=history)
        if request.request.background:
            return await self._start_job(run, history, context)

        reply = await run(context)
        if isinstance(request, CompactionRequest):
            reply.writer = CompactionWriter(_items_that_survive_compaction(history.pending))
        elif request.stored:
            reply = StoringReply(reply, partial(self._store_response, history.pending, context))
            self._running[context.owner, request.id] = reply
        elif socket_history:
            reply = StoringReply(reply, partial(socket_history.keep, history.pending))
        return reply

    async def run_idempotent(
        self,
        key: str,
        route: str,
        content: bytes,
        request: Decoded,
        run: Callable[[RequestContext], Awaitable[ReplyStream]],
        context: RequestContext,
    ) -> ReplyStream:
        """For a request of any protocol with an `Idempotency-Key`. Requests with the same key share one `run`."""
        stored = request if isinstance(request, ResponsesRequest) and request.stored else None
        stored_as, background = (stored.id, bool(stored.request.background)) if stored else (None, False)
        idempotent = IdempotentRequest(key, route, content, run, request.stream, stored_as, background)
        return await self._idempotency.join(idempotent, context)

    async def delete(self, owner: str, response_id: str) -> None:
        """A background job is stopped. Any other running response continues to its end, but is not stored."""
        is_running = (owner, response_id) in self._running
        to_purge = await self.response_store.write(owner, delete_response, response_id, is_running)
        if to_purge is None:
            raise not_found("response")
        self.jobs.stop(response_id)
        await purge(self.response_store, to_purge)

    async def retry_read_until_stored(self, owner: str, response_id: str | None, read: Callable[[], Awaitable[T]]) -> T:
        """Repeat `read` while the response may be about to be stored.

        A client that closes a stream can use its id before the gateway has noticed that and stored the response.
        """
        started = time.monotonic()
        while True:
            reply, waited = self._running.get((owner, response_id or "")), time.monotonic() - started
            if reply and reply.ended:
                may_be_stored_soon = waited < self.response_store.database.settings.timeout
            else:
                may_be_stored_soon = bool(reply or self._multi_process) and waited < _DISCONNECT_NOTICE_TIME
            try:
                return await read()
            except GatewayError as error:
                if not (response_id and may_be_stored_soon and error.code in _NOT_FOUND):
                    raise
            await asyncio.sleep(_POLL_INTERVAL)

    async def load_history(
        self, request: ResponsesRequest, context: RequestContext, socket_history: SocketHistory | None = None
    ) -> tuple[Turn, PendingResponse]:
        """The whole turn, with the history that the request continues and the items that it refers to."""
        reject_unsupported(request.turn.unsupported_fields)  # These refusals need no query.
        given = request.request.input or []
        items: Sequence[wire.Item] = [wire.Message(role="user", content=given)] if isinstance(given, str) else given
        history, turn = History(), request.turn
        if request.needs_history:
            recording = current_recording.get()
            if recording and recording.history:
                history, items = history_from_capture(recording.history, items)
            else:
                history, resolved = await self._read_history_and_resolve_references(
                    request, items, context, socket_history
                )
                if recording:
                    recording.history = history_for_capture(history, items, resolved)
                items = resolved
            if socket_history and request.request.previous_response_id:
                reject_outputs_without_calls(history, items)
            if request.request.conversation_id:
                reject_stale_tool_output(history, items)
            context.body_size += history_size_in_bytes(history.entries)
            turn = request.build_turn_with_history([entry.item for entry in history.entries], items)
        return turn, PendingResponse(
            request.id, history, to_history_items_with_unique_ids(items, "input", history.entries)
        )

    async def _load_history_and_check_store(
        self, request: ResponsesRequest, socket_history: SocketHistory | None, context: RequestContext
    ) -> tuple[Turn, PendingResponse]:
        await context.yield_if_large()
        loaded = await self.load_history(request, context, socket_history)
        if request.stored:
            await self.response_store.database.check_writable()  # Fail before the provider is paid.
        return loaded

    async def _read_history_and_resolve_references(
        self,
        request: ResponsesRequest,
        items: Sequence[wire.Item],
        context: RequestContext,
        socket_history: SocketHistory | None,
    ) -> tuple[History, Sequence[wire.Item]]:
        in_memory = socket_history.past(request.request.previous_response_id) if socket_history else None
        has_references = any(isinstance(item, wire.ItemReference) for item in items)
        if in_memory and not has_references:
            return in_memory, items

        def query(store: OwnerQueries) -> tuple[History, Sequence[wire.Item]]:
            history = in_memory or load_stored_history(store, request.request, self.limit)
            return history, resolve_references(store, items, "input", self.limit)

        try:
            read = partial(self.response_store.read, context.owner, query)
            return await self.retry_read_until_stored(context.owner, request.request.previous_response_id, read)
        except StoreError:
            if socket_history and not (request.stored or has_references):
                # The client then sends its whole history, and needs no store.
                raise no_previous_response_error() from None
            raise

    async def _store_response(self, pending: PendingResponse, context: RequestContext, response: Json) -> None:
        try:
            await self.response_store.write(context.owner, pending.store, response)
        finally:
            self._running.pop((context.owner, pending.id), None)

    async def _start_job(
        self, run: Callable[[RequestContext], Awaitable[Reply]], history: HistoryLoader, context: RequestContext
    ) -> ReplyStream:
        job_context = child_context(context, "job")
        with finish_request_on_exit(job_context, METHOD, ROUTE, only_failure=True):
            reply = await run(job_context)
            context.add_rules(job_context.rules)
            response = await self.jobs.start(
                history.pending, reply.source, reply.writer, job_context, stream=reply.stream
            )
        after = -1 if reply.stream else None
        return JobEventReader(self.response_store, self.jobs, history.pending.id, response, context, after)


def _disable_storing_or_refuse(decoded: ResponsesRequest) -> ResponsesRequest:
    """For a turn that continues an unstored response. Storing it would store that response's text as its history."""
    if decoded.request.store:
        message = (
            "previous_response_id: That response was not stored, so a stored response cannot continue it. "
            "Set `store` to false, or send the whole history as `input`."
        )
        raise GatewayError(ErrorCode.PREVIOUS_RESPONSE_NOT_FOUND, message, "previous_response_id")
    return replace(decoded, request=replace(decoded.request, store=False))


def _items_that_survive_compaction(pending: PendingResponse) -> list[Json]:
    entries = (*pending.history.entries, *pending.inputs)
    return [item_with_defaults(entry.body) for entry in entries if survives_compaction(entry.item)]
