"""Recalling: a request's history from the store, and its own items made ready to be kept."""

import time
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import Code, GatewayError, invalid, unsupported
from gateway.core.settings import MEGABYTE
from gateway.core.turn import Aside
from gateway.protocols.base import Json
from gateway.protocols.responses.stored_items import id_for, read_item, stands
from gateway.protocols.responses.wire import items as wire
from gateway.protocols.responses.wire.request import Request
from gateway.protocols.strict import freeze
from gateway.store.records import CONVERSATION, RESPONSE, Parent, StoredItem
from gateway.store.response_store import Transaction


class Entry(StoredItem, frozen=True):
    item: wire.Item


class Past(Struct, frozen=True):
    """What a request continues. It has a `parent` if it is in the store."""

    entries: Sequence[Entry] = ()
    parent: Parent | None = None


def entry_of(body: bytes, output: bool) -> Entry:
    item = read_item(body)
    return Entry(item.id or "", body, output, item)


def outputs_of(response: Json) -> list[Entry]:
    return [entry_of(msgspec.json.encode(item), True) for item in response["output"]]


def history_of(entries: Iterable[Entry], limit: int) -> list[Entry]:
    """A compaction that the model wrote stands for all that came before it. One that a client sent is only an item."""
    kept: list[Entry] = []
    size = 0
    for entry in entries:
        if entry.output and isinstance(entry.item, wire.Compaction):
            kept = [earlier for earlier in kept if stands(earlier.item)]
            size = size_of(kept)
        size += len(entry.body)
        # Past the limit only a later compaction can help, so only what would stand beside it is held.
        if size <= limit or stands(entry.item):
            kept.append(entry)
    if size > limit:
        raise _too_large(None, limit)
    return kept


def size_of(entries: Iterable[Entry]) -> int:
    return sum(len(entry.body) for entry in entries)


def stored_past(store: Transaction, request: Request, limit: int) -> Past:
    if parent_id := request.conversation_id:
        if not (found := store.objects.find(CONVERSATION, parent_id)):
            raise gone("conversation", "conversation")
    elif parent_id := request.previous_response_id:
        if not (found := store.objects.find(RESPONSE, parent_id)):
            raise no_previous_response()
        if found.alive_until and found.alive_until > time.time():
            raise invalid("previous_response_id", "That response is still running. Wait for its end, or cancel it.")
    else:
        return Past()
    entries = history_of((entry_of(*row) for row in store.items.lineage(parent_id)), limit)
    return Past(entries, Parent(parent_id, found.size))


def resolved(store: Transaction, items: Sequence[wire.Item], parent: str, limit: int) -> list[wire.Item]:
    """The items, with a stored one in the place of each reference."""
    places = store.objects.item_places([item.id for item in items if isinstance(item, wire.ItemReference)])
    whole, size = list(items), 0
    for index, item in enumerate(items):
        if isinstance(item, wire.ItemReference):
            if item.id not in places:
                raise gone("item", f"{parent}[{index}].id")
            body = store.items.get(*places[item.id])
            if (size := size + len(body)) > limit:
                raise _too_large(parent, limit)
            whole[index] = read_item(body)
    return whole


def stamped(items: Sequence[wire.Item], parent: str, past: Sequence[Entry] = ()) -> list[Entry]:
    """Each gets an id that no other in its history has, since lists are paged by id."""
    taken = {entry.id for entry in past}
    entries = []
    for index, item in enumerate(items):
        if not isinstance(item, wire.CompactionTrigger):  # It asks for something of this turn alone.
            item_id = item.id if item.id and item.id not in taken else id_for(item)
            taken.add(item_id)
            named = replace(item, id=item_id)
            entries.append(Entry(item_id, freeze(named, f"{parent}[{index}]"), False, named))
    return entries


def refuse_any(asides: Iterable[Aside]) -> None:
    """What every route would refuse."""
    for aside in asides:
        if isinstance(aside.verdict, str):
            raise unsupported(aside.path, aside.verdict)


def gone(what: str, param: str | None = None) -> GatewayError:
    message = f"There is no such {what}. It was never stored, has expired, was deleted, or belongs to another key."
    return GatewayError(Code.NOT_FOUND, f"{param}: {message}" if param else message, param)


def no_previous_response() -> GatewayError:
    message = (
        "previous_response_id: There is no such response. It was not stored, has expired, was deleted, or belongs to "
        "another key. Send the whole history as `input`."
    )
    return GatewayError(Code.PREVIOUS_RESPONSE_NOT_FOUND, message, "previous_response_id")


def _too_large(param: str | None, limit: int) -> GatewayError:
    message = f"The stored history is larger than {limit // MEGABYTE} MB. Start anew, or raise GATEWAY_MAX_BODY_MB."
    return GatewayError(Code.INVALID_REQUEST, message, param, status=413)
