"""Pages of a response's input, including the history that it continued.

Which items are in that list is known only after the whole history is decoded, because a compaction replaces earlier
items. So the first page builds an index of the list, and later pages use it. The index holds no content.
"""

import hashlib
import threading
from collections.abc import Iterator

from cachetools import TTLCache
from msgspec import Struct

from gateway.protocols.base import Json
from gateway.protocols.responses.stored_items import encode_item_list
from gateway.stateful.background.jobs import require_stored_response
from gateway.stateful.crud import Page, unknown_cursor_error
from gateway.stateful.history import HistoryItem, decode_history_item, drop_items_before_compaction
from gateway.store.response_store import OwnerQueries

_MAX_INDEXED_ITEMS = 100_000  # In all indexes together. A single larger index is kept alone.
_INDEX_LIFETIME = 600

_Location = tuple[str, int]


class _ItemLocationIndex(Struct, frozen=True):
    locations: list[_Location]  # Oldest first.
    numbers: dict[bytes, int]  # Each item's place in `locations`, by the digest of its id.


class InputItems:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._lock = threading.Lock()  # Queries run on several threads.
        self._indexes = TTLCache[str, _ItemLocationIndex](
            _MAX_INDEXED_ITEMS,
            _INDEX_LIFETIME,
            getsizeof=lambda index: min(len(index.locations) + 1, _MAX_INDEXED_ITEMS),
        )

    def page(self, store: OwnerQueries, response_id: str, page: Page) -> Json:
        require_stored_response(store, response_id)
        with self._lock:
            index = self._indexes.get(response_id) if page.after else None
        if index and (result := _read_page(store, index, page)):
            return result
        index = self._build_index(store, response_id)
        if not (result := _read_page(store, index, page)):
            raise unknown_cursor_error()
        if result["has_more"]:
            with self._lock:
                self._indexes[response_id] = index
        return result

    def _build_index(self, store: OwnerQueries, response_id: str) -> _ItemLocationIndex:
        locations: dict[str, _Location] = {}

        def inputs() -> Iterator[HistoryItem]:
            for body, output, object_id, position in store.items.chain_with_locations(response_id):
                if not (output and object_id == response_id):
                    entry = decode_history_item(body, output)
                    locations[entry.id] = object_id, position
                    yield entry

        ids = [entry.id for entry in drop_items_before_compaction(inputs(), self._max_bytes)]
        return _ItemLocationIndex(
            [locations[each] for each in ids], {_hash_item_id(each): number for number, each in enumerate(ids)}
        )


def _read_page(store: OwnerQueries, index: _ItemLocationIndex, page: Page) -> Json | None:
    """None if the cursor is not in the index, or an item was deleted since the index was built."""
    numbers = range(len(index.locations))
    if page.newest_first:
        numbers = numbers[::-1]
    start = 0
    if page.after:
        if (cursor := index.numbers.get(_hash_item_id(page.after))) is None:
            return None
        start = numbers.index(cursor) + 1
    wanted = [index.locations[number] for number in numbers[start : start + page.limit + 1]]
    bodies = store.items.at(wanted)
    return (
        encode_item_list(bodies[: page.limit], has_more=len(bodies) > page.limit)
        if len(bodies) == len(wanted)
        else None
    )


def _hash_item_id(item_id: str) -> bytes:
    return hashlib.sha256(item_id.encode()).digest()[:16]
