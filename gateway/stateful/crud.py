"""Listing, changing and deleting stored responses and conversations. Nothing here calls a model."""

import time
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from gateway.core.errors import GatewayError, invalid, unsupported
from gateway.core.ids import new_id
from gateway.core.turn import UnsupportedField
from gateway.protocols.base import Json
from gateway.protocols.responses.decode_items import DecodedItems
from gateway.protocols.responses.stored_items import encode_item_list, item_with_defaults
from gateway.protocols.responses.wire import items as wire
from gateway.stateful.history import (
    HistoryItem,
    not_found,
    reject_unsupported,
    resolve_references,
    to_history_items_with_unique_ids,
)
from gateway.store.records import CONVERSATION, RESPONSE, StoredObject
from gateway.store.response_store import OwnerQueries


class Page(Struct, frozen=True):
    after: str | None
    limit: int
    newest_first: bool


def delete_response(store: OwnerQueries, response_id: str, is_running: bool) -> list[str] | None:
    """Return the ids that are still to be purged, or None if no such response is known.

    An unknown response may be running in another process. This does not raise, so that its marker is committed.
    """
    if store.objects.mark_unstored_as_deleted(response_id):
        return [] if is_running else None
    return store.objects.delete(response_id) if store.objects.find(RESPONSE, response_id, lock=True) else None


def create_conversation(store: OwnerQueries, items: Sequence[wire.Item], metadata: Json | None, limit: int) -> Json:
    conversation_id = new_id(CONVERSATION)
    conversation = {
        "id": conversation_id,
        "object": "conversation",
        "created_at": int(time.time()),
        "metadata": metadata or {},
    }
    store.objects.add_conversation(
        conversation_id, msgspec.json.encode(conversation), _resolve_and_validate_new_items(store, items, limit)
    )
    return conversation


def get_conversation(store: OwnerQueries, conversation_id: str) -> Json:
    conversation: Json = msgspec.json.decode(_require_conversation(store, conversation_id).body)
    return conversation


def update_conversation(store: OwnerQueries, conversation_id: str, metadata: Json | None) -> Json:
    found = _require_conversation(store, conversation_id, lock=True)
    conversation = {**msgspec.json.decode(found.body), "metadata": metadata or {}}
    store.objects.extend(conversation_id, found, (), msgspec.json.encode(conversation))
    return conversation


def delete_conversation(store: OwnerQueries, conversation_id: str) -> Json:
    _require_conversation(store, conversation_id, lock=True)
    store.objects.delete(conversation_id)
    return {"id": conversation_id, "object": "conversation.deleted", "deleted": True}


def add_items(store: OwnerQueries, conversation_id: str, items: Sequence[wire.Item], limit: int) -> Json:
    found = _require_conversation(store, conversation_id, lock=True)
    added = store.items.with_unique_ids(conversation_id, _resolve_and_validate_new_items(store, items, limit))
    store.objects.extend(conversation_id, found, added)
    return encode_item_list([item.body for item in added], has_more=False)


def list_items(store: OwnerQueries, conversation_id: str, page: Page) -> Json:
    _require_conversation(store, conversation_id)
    after = store.items.position(conversation_id, page.after) if page.after else None
    if page.after and after is None:
        raise unknown_cursor_error()
    bodies = store.items.page(conversation_id, after, page.limit + 1, newest_first=page.newest_first)
    return encode_item_list(bodies[: page.limit], has_more=len(bodies) > page.limit)


def get_item(store: OwnerQueries, conversation_id: str, item_id: str) -> Json:
    _require_conversation(store, conversation_id)
    return item_with_defaults(store.items.get(conversation_id, _require_item_position(store, conversation_id, item_id)))


def delete_item(store: OwnerQueries, conversation_id: str, item_id: str) -> Json:
    _require_conversation(store, conversation_id, lock=True)
    store.items.remove(conversation_id, _require_item_position(store, conversation_id, item_id))
    return get_conversation(store, conversation_id)


def _resolve_and_validate_new_items(store: OwnerQueries, items: Sequence[wire.Item], limit: int) -> list[HistoryItem]:
    """Refuse an item now if it would make every later turn of the conversation fail."""
    items = resolve_references(store, items, "items", limit)
    unsupported_fields: list[UnsupportedField] = []
    decoded = DecodedItems(items, unsupported_fields, "items")
    for path, update in decoded.updates:
        if update.tools:
            raise unsupported(
                f"{path}.tools", "A conversation item cannot change the tools. Send `tools` in the request."
            )
    if decoded.compact:
        raise invalid(
            f"items[{len(items) - 1}]", "A conversation cannot store a compaction_trigger. Send it in `input`."
        )
    reject_unsupported(unsupported_fields)
    return to_history_items_with_unique_ids(items, "items")


def _require_conversation(store: OwnerQueries, conversation_id: str, *, lock: bool = False) -> StoredObject:
    if found := store.objects.find(CONVERSATION, conversation_id, lock=lock):
        return found
    raise not_found("conversation")


def _require_item_position(store: OwnerQueries, conversation_id: str, item_id: str) -> int:
    if (position := store.items.position(conversation_id, item_id)) is None:
        raise not_found("item")
    return position


def unknown_cursor_error() -> GatewayError:
    return invalid("after", "No item of this list has that id. Use the last_id of the previous page.")
