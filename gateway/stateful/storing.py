"""Storing a response: before its terminal event leaves, and together with its conversation's new items."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from gateway.core.context import RequestContext
from gateway.core.delta import Failure
from gateway.core.errors import GatewayError, client_disconnected, internal_error
from gateway.pipeline.reply import DeltaSource, Reply
from gateway.protocols.base import Json, Writer
from gateway.protocols.responses.stored_items import as_failed, terminal_event
from gateway.protocols.responses.wire.items import Compaction
from gateway.stateful.history import History, HistoryItem, outputs_of
from gateway.store.records import CONVERSATION, NewResponse, StoredObject
from gateway.store.response_store import OwnerQueries
from gateway.telemetry.log import log_fault

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class PendingResponse(Struct, frozen=True):
    """One response's step in its chain or conversation, short of its output."""

    id: str
    history: History
    inputs: Sequence[HistoryItem]

    def store(self, store: OwnerQueries, response: Json) -> None:
        """A response that has ended, or that of a job which begins."""
        outputs = outputs_of(response)
        new = NewResponse(self.id, self.history.parent, self.history.entries, self.inputs)
        if store.objects.add_response(new, body_of(response), outputs):
            self._converse(store, response, outputs)

    def finish(self, store: OwnerQueries, found: StoredObject, response: Json) -> None:
        """The end of a job."""
        outputs = outputs_of(response)
        store.objects.extend(self.id, found, outputs, body_of(response))
        self._converse(store, response, outputs)

    def _converse(self, store: OwnerQueries, response: Json, outputs: list[HistoryItem]) -> None:
        # A turn that failed leaves nothing, or its retry would say everything twice.
        parent = self.history.parent
        if not (parent and response["status"] in ("completed", "incomplete")):
            return
        if found := store.objects.find(CONVERSATION, parent.id, lock=True):
            if found.size != parent.size:
                # Another turn came between, and a summary that never saw it must not stand for it.
                outputs = [entry for entry in outputs if not isinstance(entry.item, Compaction)]
            store.objects.extend(parent.id, found, store.items.with_unique_ids(parent.id, [*self.inputs, *outputs]))


def body_of(response: Json) -> bytes:
    return msgspec.json.encode({**response, "output": []})


def response_of(store: OwnerQueries, response_id: str, found: StoredObject) -> Json:
    """Its fields stay the bytes that they were."""
    return {**_FIELDS.decode(found.body), "output": [msgspec.Raw(body) for body in store.items.outputs(response_id)]}


class StoringReply(Reply):
    """Holds its last events back until `keep` has returned. If that fails, so does the response."""

    def __init__(
        self,
        source: DeltaSource,
        writer: Writer,
        context: RequestContext,
        keep: Callable[[Json], Awaitable[None]],
        *,
        stream: bool,
    ) -> None:
        super().__init__(source, writer, context, stream=stream)
        self._keep = keep
        self._announced = False
        self._keeping: asyncio.Future[None] | None = None

    def start(self) -> list[Json]:
        self._announced = self.stream
        return super().start()

    async def read(self) -> list[Json]:
        events = await super().read()
        # A plain reply that fails is an error, and names no id.
        if self.finished and (self.stream or not self.context.error):
            last = events[-1]
            self._keeping = asyncio.ensure_future(self._keep(last["response"]))
            try:
                # Shielded, since a client that leaves now has the id, and the provider has been paid.
                await asyncio.shield(self._keeping)
            except Exception as fault:
                if not isinstance(fault, GatewayError):
                    log_fault(self.context, fault)
                error = self.context.error = fault if isinstance(fault, GatewayError) else internal_error()
                events[-1] = terminal_event(
                    {**as_failed(last["response"], error), "store": False}, last["sequence_number"]
                )
        return events

    async def close(self) -> None:
        await super().close()
        if self._keeping:
            await asyncio.gather(self._keeping, return_exceptions=True)
        elif self._announced and not self.finished:
            # The client has left with the id, and may ask what became of it.
            self.finished = True
            with suppress(GatewayError):
                await self._keep(self.writer.write([Failure(client_disconnected())])[-1]["response"])
