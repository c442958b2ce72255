"""`ResponsesService`: the way of a request that is more than one answer to its own body. Any other goes straight on."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from weakref import WeakValueDictionary

from msgspec.structs import replace

from gateway.core.context import RequestContext
from gateway.core.delta import CompactionDelta, Finish, FinishReason
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.turn import Turn
from gateway.pipeline.admission import build_plan
from gateway.pipeline.child_context import child_context, record_outcome
from gateway.pipeline.reply import DeltaSource, Reply, ReplyStream
from gateway.pipeline.run import Pipeline
from gateway.pipeline.sources import LazySource, StaticSource
from gateway.pipeline.stages.compaction import Fitting
from gateway.protocols.base import Decode, Decoded, Json
from gateway.protocols.responses.compacted import CompactionWriter
from gateway.protocols.responses.decode import CompactionRequest, ResponsesRequest, is_warm_up
from gateway.protocols.responses.stored_items import full_item, survives_compaction
from gateway.protocols.responses.wire import items as wire
from gateway.stateful.background.jobs import METHOD, ROUTE, Jobs
from gateway.stateful.background.stream import JobStream
from gateway.stateful.cleanup import purge, run_cleanup
from gateway.stateful.crud import delete_response
from gateway.stateful.history import (
    History,
    assign_ids,
    load_stored_history,
    no_previous_response,
    not_found,
    reject_unsupported,
    resolve_references,
)
from gateway.stateful.idempotency.calls import IdempotentCalls, IdempotentRequest
from gateway.stateful.socket_history import SocketHistory, check_outputs
from gateway.stateful.storing import PendingResponse, StoringReply
from gateway.store.database import Database
from gateway.store.errors import StoreError
from gateway.store.response_store import OwnerQueries, ResponseStore


class ResponsesService:
    def __init__(self, pipeline: Pipeline, database: Database) -> None:
        self.response_store = ResponseStore(database)
        self.jobs = Jobs(self.response_store, pipeline.settings.heartbeat)
        self.limit = pipeline.settings.max_body  # A history may be as large as a body that held it could be.
        self._pipeline = pipeline
        self._idempotency = IdempotentCalls(self.response_store, pipeline.settings.heartbeat)
        self._unstored: WeakValueDictionary[tuple[str, str], StoringReply] = WeakValueDictionary()  # By owner and id.

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(run_cleanup(self.response_store))
        try:
            yield
        finally:
            sweeper.cancel()
            await self._idempotency.close()
            await self.jobs.close()

    async def serve(
        self, decode: Decode, body: bytes, context: RequestContext, route: str, key: str | None
    ) -> ReplyStream:
        """Returns once the provider has accepted the request. The reply must then be closed."""
        request = self._pipeline.decode(decode, body)
        if not key:
            return await self.run(request, context)
        stored = request if isinstance(request, ResponsesRequest) and request.stored else None
        background = bool(stored and stored.request.background)
        stored_as = stored.id if stored else None
        asked = IdempotentRequest(key, route, body, partial(self.run, request), request.stream, stored_as, background)
        return await self._idempotency.join(asked, context)

    async def run(self, request: Decoded, context: RequestContext, held: SocketHistory | None = None) -> ReplyStream:
        """`held` is the memory of the WebSocket that the request came on."""
        if not (isinstance(request, ResponsesRequest) and (held or _is_stateful(request))):
            return await self._pipeline.run(request, context)
        if held and request.stored and held.past(request.request.previous_response_id):
            request = _without_storing(request)
        if request.request.background:
            return await self._start_job(request, context)
        route, selection = self._pipeline.select(request.turn.model, context)
        turn, step = await self.load_history(request, context, held)
        fitting = Fitting(self._pipeline, request.request, route, selection, context)
        if isinstance(request, CompactionRequest):
            return await _compaction(fitting, turn, step, context)

        if request.stored:
            await self.response_store.database.open()  # A store that can never work fails before the provider is paid.
        if is_warm_up(request.request):
            if context.caller:
                context.caller.check_tools_and_files(turn)
            source: DeltaSource = StaticSource([Finish(FinishReason.STOP)])
        else:
            source = await fitting.open(turn)
        writer = request.writer(selection.model.alias, context.omitted)
        if request.stored:
            reply = StoringReply(source, writer, context, partial(self._store, step, context), stream=request.stream)
            self._unstored[context.owner, step.id] = reply
            return reply
        if held:
            return StoringReply(source, writer, context, partial(held.keep, step), stream=request.stream)
        return Reply(source, writer, context, stream=request.stream)

    async def delete(self, owner: str, response_id: str) -> None:
        """A job is stopped. Any other response that is still running goes on to its end, and is not stored."""
        left = await self.response_store.write(
            owner, delete_response, response_id, (owner, response_id) in self._unstored
        )
        if left is None:
            raise not_found("response")
        self.jobs.stop(response_id)
        await purge(self.response_store, left)

    async def load_history(
        self, request: ResponsesRequest, context: RequestContext, held: SocketHistory | None = None
    ) -> tuple[Turn, PendingResponse]:
        """The whole turn, with the history that the request continues and the items that it refers to."""
        reject_unsupported(request.turn.unsupported_fields)  # No look-up could change that.
        said = request.request.input
        items: Sequence[wire.Item] = [wire.Message(role="user", content=said)] if isinstance(said, str) else said or []
        past, turn = History(), request.turn
        if request.needs_history:
            past, items = await self._look_up(request, items, context, held)
            if held and request.request.previous_response_id:
                check_outputs(past, items)
            turn = request.with_history([entry.item for entry in past.entries], items)
        return turn, PendingResponse(request.id, past, assign_ids(items, "input", past.entries))

    async def _look_up(
        self, request: ResponsesRequest, items: Sequence[wire.Item], context: RequestContext, held: SocketHistory | None
    ) -> tuple[History, Sequence[wire.Item]]:
        in_memory = held.past(request.request.previous_response_id) if held else None
        refers = any(isinstance(item, wire.ItemReference) for item in items)
        if in_memory and not refers:
            return in_memory, items

        def look(store: OwnerQueries) -> tuple[History, Sequence[wire.Item]]:
            past = in_memory or load_stored_history(store, request.request, self.limit)
            return past, resolve_references(store, items, "input", self.limit)

        try:
            return await self.response_store.read(context.owner, look)
        except StoreError:
            if held and not (request.stored or refers):
                raise no_previous_response() from None  # On this the client sends its history, and needs no store.
            raise

    async def _store(self, step: PendingResponse, context: RequestContext, response: Json) -> None:
        try:
            await self.response_store.write(context.owner, step.store, response)
        finally:
            self._unstored.pop((context.owner, step.id), None)

    async def _start_job(self, request: ResponsesRequest, context: RequestContext) -> ReplyStream:
        own = child_context(context, "job")
        with record_outcome(own, METHOD, ROUTE, only_failure=True):
            route, selection = self._pipeline.select(request.turn.model, own)
            turn, step = await self.load_history(request, own)
            # Checked ahead of the job, so that a refusal is an error and not a job that fails.
            if own.caller:
                await own.caller.check_limits(turn, own)
            plan = build_plan(turn, selection)
            context.rules = plan.rules
            source = LazySource(
                partial(Fitting(self._pipeline, request.request, route, selection, own).open, turn), own
            )
            writer = request.writer(selection.model.alias, plan.omitted)
            response = await self.jobs.start(step, source, writer, own, stream=request.stream)
        return JobStream(self.response_store, self.jobs, step.id, response, context, -1 if request.stream else None)


def _is_stateful(decoded: ResponsesRequest) -> bool:
    request = decoded.request
    fits = request.context_management or request.truncation == "auto" or decoded.turn.compact
    return bool(decoded.stored or decoded.needs_history or fits or isinstance(decoded, CompactionRequest))


def _without_storing(decoded: ResponsesRequest) -> ResponsesRequest:
    """For a turn that continues an unstored response, whose text would otherwise be stored as its history."""
    if decoded.request.store:
        message = (
            "previous_response_id: That response was not stored, so a stored response cannot continue it. "
            "Set `store` to false, or send the whole history as `input`."
        )
        raise GatewayError(ErrorCode.PREVIOUS_RESPONSE_NOT_FOUND, message, "previous_response_id")
    return replace(decoded, request=replace(decoded.request, store=False))


async def _compaction(fitting: Fitting, turn: Turn, step: PendingResponse, context: RequestContext) -> Reply:
    summary, usage = await fitting.summary(turn)
    standing = [
        full_item(entry.body) for entry in (*step.history.entries, *step.inputs) if survives_compaction(entry.item)
    ]
    source = StaticSource([CompactionDelta(summary), *([usage] if usage else []), Finish(FinishReason.STOP)])
    return Reply(source, CompactionWriter(standing), context, stream=False)
