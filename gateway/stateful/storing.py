"""Storing a response: before its terminal event is sent, and together with its conversation's new items."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from gateway.core.delta import Failure
from gateway.core.errors import GatewayError, client_disconnected_error
from gateway.pipeline.reply import Reply
from gateway.protocols.base import Json
from gateway.protocols.responses.stored_items import as_failed_response, build_terminal_event
from gateway.protocols.responses.wire.items import Compaction
from gateway.stateful.history import History, HistoryItem, output_as_history_items
from gateway.store.records import CONVERSATION, NewResponse, StoredObject
from gateway.store.response_store import OwnerQueries
from gateway.telemetry.log import as_gateway_error

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class PendingResponse(Struct, frozen=True):
    """A response that is about to be stored: its id, history and input, without its output."""

    id: str
    history: History
    inputs: Sequence[HistoryItem]

    def store(self, store: OwnerQueries, response: Json) -> None:
        """Store a finished response, or the initial response of a background job."""
        outputs = output_as_history_items(response)
        new = NewResponse(self.id, self.history.parent, self.history.entries, self.inputs)
        if store.objects.add_response(new, encode_without_output(response), outputs):
            self._append_to_conversation(store, response, outputs)

    def finish(self, store: OwnerQueries, found: StoredObject, response: Json) -> None:
        """Store the final response of a background job."""
        outputs = output_as_history_items(response)
        store.objects.extend(self.id, found, outputs, encode_without_output(response))
        self._append_to_conversation(store, response, outputs)

    def _append_to_conversation(self, store: OwnerQueries, response: Json, outputs: list[HistoryItem]) -> None:
        # A failed turn adds nothing. Otherwise its retry would add the same input twice.
        parent = self.history.parent
        if not (parent and response["status"] in ("completed", "incomplete")):
            return
        if found := store.objects.find(CONVERSATION, parent.id, lock=True):
            if found.size != parent.size:
                # Another turn was added meanwhile. This summary does not cover that turn, so it must not replace it.
                outputs = [entry for entry in outputs if not isinstance(entry.item, Compaction)]
            store.objects.extend(parent.id, found, store.items.with_unique_ids(parent.id, [*self.inputs, *outputs]))


def encode_without_output(response: Json) -> bytes:
    return msgspec.json.encode({**response, "output": []})


def load_response_with_output(store: OwnerQueries, response_id: str, found: StoredObject) -> Json:
    """The stored response. Its fields are passed on as raw JSON, without decoding."""
    return {**_FIELDS.decode(found.body), "output": [msgspec.Raw(body) for body in store.items.outputs(response_id)]}


class StoringReply(Reply):
    """Delays its last events until `keep` has stored the response. If storing fails, the response fails."""

    def __init__(self, reply: Reply, keep: Callable[[Json], Awaitable[None]]) -> None:
        super().__init__(reply.source, reply.writer, reply.context, stream=reply.stream)
        self._save = keep
        self._id_was_sent = self._closed = False
        self._saving: asyncio.Future[None] | None = None

    @property
    def ended(self) -> bool:
        """It is complete, or its client has left."""
        return self.finished or self._closed

    def start(self) -> list[Json]:
        self._id_was_sent = self.stream
        return super().start()

    async def read(self) -> list[Json]:
        events = await super().read()
        # A failed non-streaming reply is an HTTP error with no response id, so it is not stored.
        if self.finished and (self.stream or not self.context.error):
            last = events[-1]
            self._saving = asyncio.ensure_future(self._save(last["response"]))
            try:
                # Store it even if the client disconnects now: the client has the id, and the provider has been paid.
                await asyncio.shield(self._saving)
            except Exception as fault:
                error = self.context.error = as_gateway_error(fault, self.context)
                events[-1] = build_terminal_event(
                    {**as_failed_response(last["response"], error), "store": False}, last["sequence_number"]
                )
        return events

    async def close(self) -> None:
        self._closed = True
        await super().close()
        if self._saving:
            await asyncio.gather(self._saving, return_exceptions=True)
        elif self._id_was_sent and not self.finished:
            # The client disconnected after it got the id, and may fetch the response later.
            self.finished = True
            with suppress(GatewayError):
                await self._save(self.writer.write([Failure(client_disconnected_error())])[-1]["response"])
