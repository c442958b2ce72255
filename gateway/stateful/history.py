"""Recalling: a request's history from the store, and its own items made ready to be kept."""

import time
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import ErrorCode, GatewayError, invalid, unsupported
from gateway.core.settings import MEGABYTE
from gateway.core.turn import UnsupportedField
from gateway.protocols.base import Json
from gateway.protocols.responses.stored_items import id_for, read_item, survives_compaction
from gateway.protocols.responses.wire import items as wire
from gateway.protocols.responses.wire.request import Request
from gateway.protocols.strict import to_compact_json
from gateway.store.records import CONVERSATION, RESPONSE, Parent, StoredItem
from gateway.store.response_store import OwnerQueries


class HistoryItem(StoredItem, frozen=True):
    item: wire.Item


class History(Struct, frozen=True):
    """What a request continues. It has a `parent` if it is in the store."""

    entries: Sequence[HistoryItem] = ()
    parent: Parent | None = None


def history_item(body: bytes, output: bool) -> HistoryItem:
    item = read_item(body)
    return HistoryItem(item.id or "", body, output, item)


def outputs_of(response: Json) -> list[HistoryItem]:
    return [history_item(msgspec.json.encode(item), True) for item in response["output"]]


def history_of(entries: Iterable[HistoryItem], limit: int) -> list[HistoryItem]:
    """A compaction that the model wrote stands for all that came before it. One that a client sent is only an item."""
    kept: list[HistoryItem] = []
    size = 0
    for entry in entries:
        if entry.output and isinstance(entry.item, wire.Compaction):
            kept = [earlier for earlier in kept if survives_compaction(earlier.item)]
            size = size_of(kept)
        size += len(entry.body)
        # Past the limit only a later compaction can help, so only what would stand beside it is held.
        if size <= limit or survives_compaction(entry.item):
            kept.append(entry)
    if size > limit:
        raise _too_large(None, limit)
    return kept


def size_of(entries: Iterable[HistoryItem]) -> int:
    return sum(len(entry.body) for entry in entries)


def load_stored_history(store: OwnerQueries, request: Request, limit: int) -> History:
    if parent_id := request.conversation_id:
        if not (found := store.objects.find(CONVERSATION, parent_id)):
            raise not_found("conversation", "conversation")
    elif parent_id := request.previous_response_id:
        if not (found := store.objects.find(RESPONSE, parent_id)):
            raise no_previous_response()
        if found.lease_until and found.lease_until > time.time():
            raise invalid("previous_response_id", "That response is still running. Wait for its end, or cancel it.")
    else:
        return History()
    entries = history_of((history_item(*row) for row in store.items.chain(parent_id)), limit)
    return History(entries, Parent(parent_id, found.size))


def resolve_references(store: OwnerQueries, items: Sequence[wire.Item], parent: str, limit: int) -> list[wire.Item]:
    """The items, with a stored one in the place of each reference."""
    places = store.objects.item_places([item.id for item in items if isinstance(item, wire.ItemReference)])
    whole, size = list(items), 0
    for index, item in enumerate(items):
        if isinstance(item, wire.ItemReference):
            if item.id not in places:
                raise not_found("item", f"{parent}[{index}].id")
            body = store.items.get(*places[item.id])
            if (size := size + len(body)) > limit:
                raise _too_large(parent, limit)
            whole[index] = read_item(body)
    return whole


def assign_ids(items: Sequence[wire.Item], parent: str, past: Sequence[HistoryItem] = ()) -> list[HistoryItem]:
    """Each gets an id that no other in its history has, since lists are paged by id."""
    taken = {entry.id for entry in past}
    entries = []
    for index, item in enumerate(items):
        if not isinstance(item, wire.CompactionTrigger):  # It asks for something of this turn alone.
            item_id = item.id if item.id and item.id not in taken else id_for(item)
            taken.add(item_id)
            named = replace(item, id=item_id)
            entries.append(HistoryItem(item_id, to_compact_json(named, f"{parent}[{index}]"), False, named))
    return entries


def reject_unsupported(asides: Iterable[UnsupportedField]) -> None:
    """What every route would refuse."""
    for aside in asides:
        if isinstance(aside.rule_or_reason, str):
            raise unsupported(aside.path, aside.rule_or_reason)


def not_found(what: str, param: str | None = None) -> GatewayError:
    message = f"There is no such {what}. It was never stored, has expired, was deleted, or belongs to another key."
    return GatewayError(ErrorCode.NOT_FOUND, f"{param}: {message}" if param else message, param)


def no_previous_response() -> GatewayError:
    message = (
        "previous_response_id: There is no such response. It was not stored, has expired, was deleted, or belongs to "
        "another key. Send the whole history as `input`."
    )
    return GatewayError(ErrorCode.PREVIOUS_RESPONSE_NOT_FOUND, message, "previous_response_id")


def _too_large(param: str | None, limit: int) -> GatewayError:
    message = f"The stored history is larger than {limit // MEGABYTE} MB. Start anew, or raise GATEWAY_MAX_BODY_MB."
    return GatewayError(ErrorCode.INVALID_REQUEST, message, param, status=413)
