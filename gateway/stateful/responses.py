"""`Stateful`: the way of a request that is more than one answer to its own body. Any other goes straight on."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from weakref import WeakValueDictionary

from msgspec.structs import replace

from gateway.core.context import Context
from gateway.core.delta import Compacted, Finish, Reason
from gateway.core.errors import Code, GatewayError
from gateway.core.turn import Turn
from gateway.pipeline.admission import admit
from gateway.pipeline.child_context import child_of, reported
from gateway.pipeline.reply import Readable, Reply, Source
from gateway.pipeline.run import Pipeline
from gateway.pipeline.sources import Canned, Deferred
from gateway.pipeline.stages.compaction import Fitting
from gateway.protocols.base import Decode, Decoded, Json
from gateway.protocols.responses.compacted import CompactionWriter
from gateway.protocols.responses.decode import DecodedCompaction, DecodedResponse, is_warm_up
from gateway.protocols.responses.stored_items import listed, stands
from gateway.protocols.responses.wire import items as wire
from gateway.stateful.background.jobs import METHOD, ROUTE, Jobs
from gateway.stateful.background.stream import Following
from gateway.stateful.cleanup import keep_swept, purge
from gateway.stateful.crud import delete_response
from gateway.stateful.history import Past, gone, no_previous_response, refuse_any, resolved, stamped, stored_past
from gateway.stateful.idempotency.calls import Asked, Idempotency
from gateway.stateful.socket_history import Held, check_outputs
from gateway.stateful.storing import KeptReply, Step
from gateway.store.database import Database
from gateway.store.errors import StoreError
from gateway.store.response_store import Archive, Transaction


class Stateful:
    def __init__(self, pipeline: Pipeline, database: Database) -> None:
        self.archive = Archive(database)
        self.jobs = Jobs(self.archive, pipeline.settings.heartbeat)
        self.limit = pipeline.settings.max_body  # A history may be as large as a body that held it could be.
        self._pipeline = pipeline
        self._idempotency = Idempotency(self.archive, pipeline.settings.heartbeat)
        self._unstored: WeakValueDictionary[tuple[str, str], KeptReply] = WeakValueDictionary()  # By owner and id.

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(keep_swept(self.archive))
        try:
            yield
        finally:
            sweeper.cancel()
            await self._idempotency.close()
            await self.jobs.close()

    async def serve(self, decode: Decode, body: bytes, context: Context, route: str, key: str | None) -> Readable:
        """Returns once the provider has accepted the request. The reply must then be closed."""
        request = self._pipeline.decode(decode, body)
        if not key:
            return await self.run(request, context)
        stored = request if isinstance(request, DecodedResponse) and request.stored else None
        background = bool(stored and stored.request.background)
        stored_as = stored.id if stored else None
        asked = Asked(key, route, body, partial(self.run, request), request.stream, stored_as, background)
        return await self._idempotency.join(asked, context)

    async def run(self, request: Decoded, context: Context, held: Held | None = None) -> Readable:
        """`held` is the memory of the WebSocket that the request came on."""
        if not (isinstance(request, DecodedResponse) and (held or _is_stateful(request))):
            return await self._pipeline.run(request, context)
        if held and request.stored and held.past(request.request.previous_response_id):
            request = _without_storing(request)
        if request.request.background:
            return await self._start_job(request, context)
        route, selection = self._pipeline.select(request.turn.model, context)
        turn, step = await self.recall(request, context, held)
        fitting = Fitting(self._pipeline, request.request, route, selection, context)
        if isinstance(request, DecodedCompaction):
            return await _compaction(fitting, turn, step, context)

        if request.stored:
            await self.archive.database.open()  # A store that can never work fails before the provider is paid.
        if is_warm_up(request.request):
            if context.grant:
                context.grant.check_turn(turn)
            source: Source = Canned([Finish(Reason.STOP)])
        else:
            source = await fitting.open(turn)
        writer = request.writer(selection.model.alias, context.omitted)
        if request.stored:
            reply = KeptReply(source, writer, context, partial(self._store, step, context), stream=request.stream)
            self._unstored[context.owner, step.id] = reply
            return reply
        if held:
            return KeptReply(source, writer, context, partial(held.keep, step), stream=request.stream)
        return Reply(source, writer, context, stream=request.stream)

    async def delete(self, owner: str, response_id: str) -> None:
        """A job is stopped. Any other response that is still running goes on to its end, and is not stored."""
        left = await self.archive.write(owner, delete_response, response_id, (owner, response_id) in self._unstored)
        if left is None:
            raise gone("response")
        self.jobs.stop(response_id)
        await purge(self.archive, left)

    async def recall(self, request: DecodedResponse, context: Context, held: Held | None = None) -> tuple[Turn, Step]:
        """The whole turn, with the history that the request continues and the items that it refers to."""
        refuse_any(request.turn.asides)  # No look-up could change that.
        said = request.request.input
        items: Sequence[wire.Item] = [wire.Message(role="user", content=said)] if isinstance(said, str) else said or []
        past, turn = Past(), request.turn
        if request.recalls:
            past, items = await self._look_up(request, items, context, held)
            if held and request.request.previous_response_id:
                check_outputs(past, items)
            turn = request.turn_after([entry.item for entry in past.entries], items)
        return turn, Step(request.id, past, stamped(items, "input", past.entries))

    async def _look_up(
        self, request: DecodedResponse, items: Sequence[wire.Item], context: Context, held: Held | None
    ) -> tuple[Past, Sequence[wire.Item]]:
        in_memory = held.past(request.request.previous_response_id) if held else None
        refers = any(isinstance(item, wire.ItemReference) for item in items)
        if in_memory and not refers:
            return in_memory, items

        def look(store: Transaction) -> tuple[Past, Sequence[wire.Item]]:
            past = in_memory or stored_past(store, request.request, self.limit)
            return past, resolved(store, items, "input", self.limit)

        try:
            return await self.archive.read(context.owner, look)
        except StoreError:
            if held and not (request.stored or refers):
                raise no_previous_response() from None  # On this the client sends its history, and needs no store.
            raise

    async def _store(self, step: Step, context: Context, response: Json) -> None:
        try:
            await self.archive.write(context.owner, step.store, response)
        finally:
            self._unstored.pop((context.owner, step.id), None)

    async def _start_job(self, request: DecodedResponse, context: Context) -> Readable:
        own = child_of(context, "job")
        with reported(own, METHOD, ROUTE, only_failure=True):
            route, selection = self._pipeline.select(request.turn.model, own)
            turn, step = await self.recall(request, own)
            # Checked ahead of the job, so that a refusal is an error and not a job that fails.
            if own.grant:
                await own.grant.admit(turn, own)
            plan = admit(turn, selection)
            context.rules = plan.rules
            source = Deferred(partial(Fitting(self._pipeline, request.request, route, selection, own).open, turn), own)
            writer = request.writer(selection.model.alias, plan.omitted)
            response = await self.jobs.start(step, source, writer, own, stream=request.stream)
        return Following(self.archive, self.jobs, step.id, response, context, -1 if request.stream else None)


def _is_stateful(decoded: DecodedResponse) -> bool:
    request = decoded.request
    fits = request.context_management or request.truncation == "auto" or decoded.turn.compact
    return bool(decoded.stored or decoded.recalls or fits or isinstance(decoded, DecodedCompaction))


def _without_storing(decoded: DecodedResponse) -> DecodedResponse:
    """For a turn that continues an unstored response, whose text would otherwise be stored as its history."""
    if decoded.request.store:
        message = (
            "previous_response_id: That response was not stored, so a stored response cannot continue it. "
            "Set `store` to false, or send the whole history as `input`."
        )
        raise GatewayError(Code.PREVIOUS_RESPONSE_NOT_FOUND, message, "previous_response_id")
    return replace(decoded, request=replace(decoded.request, store=False))


async def _compaction(fitting: Fitting, turn: Turn, step: Step, context: Context) -> Reply:
    summary, usage = await fitting.summary(turn)
    standing = [listed(entry.body) for entry in (*step.past.entries, *step.inputs) if stands(entry.item)]
    source = Canned([Compacted(summary), *([usage] if usage else []), Finish(Reason.STOP)])
    return Reply(source, CompactionWriter(standing), context, stream=False)
