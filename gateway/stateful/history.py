"""Loading a request's history from the store, and preparing the request's own items for storing."""

import time
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import ErrorCode, GatewayError, invalid, unsupported
from gateway.core.recording import RawHistory
from gateway.core.settings import MEGABYTE
from gateway.core.turn import UnsupportedField
from gateway.protocols.base import Json
from gateway.protocols.responses.stored_items import new_item_id, read_item, survives_compaction
from gateway.protocols.responses.wire import items as wire
from gateway.protocols.responses.wire.request import Request
from gateway.protocols.strict import to_compact_json
from gateway.protocols.value_limit import check_body_limits
from gateway.store.records import CONVERSATION, RESPONSE, Parent, StoredItem
from gateway.store.response_store import OwnerQueries


class HistoryItem(StoredItem, frozen=True):
    item: wire.Item


class History(Struct, frozen=True):
    """The items that a request continues. `parent` is set if they came from the database."""

    entries: Sequence[HistoryItem] = ()
    parent: Parent | None = None


def decode_history_item(body: bytes, output: bool) -> HistoryItem:
    item = read_item(body)
    return HistoryItem(item.id or "", body, output, item)


def output_as_history_items(response: Json) -> list[HistoryItem]:
    return [decode_history_item(msgspec.json.encode(item), True) for item in response["output"]]


def drop_items_before_compaction(entries: Iterable[HistoryItem], limit: int) -> list[HistoryItem]:
    """A compaction item that the model wrote replaces the items before it. One that a client sent does not."""
    kept: list[HistoryItem] = []
    size = 0
    for entry in entries:
        if entry.output and isinstance(entry.item, wire.Compaction):
            kept = [earlier for earlier in kept if survives_compaction(earlier.item)]
            size = history_size_in_bytes(kept)
        size += len(entry.body)
        # Over the limit, only a later compaction can save the history. So keep only the items that would survive it.
        if size <= limit or survives_compaction(entry.item):
            kept.append(entry)
    if size > limit:
        raise _too_large_error(None, limit)
    return kept


def history_size_in_bytes(entries: Iterable[HistoryItem]) -> int:
    return sum(len(entry.body) for entry in entries)


def load_stored_history(store: OwnerQueries, request: Request, limit: int) -> History:
    if parent_id := request.conversation_id:
        if not (found := store.objects.find(CONVERSATION, parent_id)):
            raise not_found("conversation", "conversation")
    elif parent_id := request.previous_response_id:
        if not (found := store.objects.find(RESPONSE, parent_id)):
            raise no_previous_response_error()
        if found.lease_until and found.lease_until > time.time():
            raise invalid("previous_response_id", "That response is still running. Wait for it, or cancel it.")
    else:
        return History()
    entries = drop_items_before_compaction((decode_history_item(*row) for row in store.items.chain(parent_id)), limit)
    return History(entries, Parent(parent_id, found.size))


def history_for_capture(history: History, given: Sequence[wire.Item], resolved: Sequence[wire.Item]) -> RawHistory:
    """What a capture needs, so that its replay can run without the database."""
    has_references = any(isinstance(item, wire.ItemReference) for item in given)
    entries = [(entry.body, entry.output) for entry in history.entries]
    return RawHistory(entries, [to_compact_json(item, "input") for item in resolved] if has_references else None)


def history_from_capture(raw: RawHistory, given: Sequence[wire.Item]) -> tuple[History, Sequence[wire.Item]]:
    items = given if raw.resolved_input is None else [read_item(body) for body in raw.resolved_input]
    return History([decode_history_item(*entry) for entry in raw.entries]), items


def resolve_references(store: OwnerQueries, items: Sequence[wire.Item], parent: str, limit: int) -> list[wire.Item]:
    """Replace each `item_reference` with the stored item."""
    locations = store.objects.locate_items([item.id for item in items if isinstance(item, wire.ItemReference)])
    bodies, size = {}, 0
    for index, item in enumerate(items):
        if isinstance(item, wire.ItemReference):
            if item.id not in locations:
                raise not_found("item", f"{parent}[{index}].id")
            bodies[index] = body = store.items.get(*locations[item.id])
            if (size := size + len(body)) > limit:
                raise _too_large_error(parent, limit)
    check_body_limits(b",".join(bodies.values()))  # A small request can refer to one large item many times.
    return [read_item(bodies[index]) if index in bodies else item for index, item in enumerate(items)]


def to_history_items_with_unique_ids(
    items: Sequence[wire.Item], parent: str, history: Sequence[HistoryItem] = ()
) -> list[HistoryItem]:
    """Give each item an id that is unique in its history, because lists are paged by id."""
    taken = {entry.id for entry in history}
    entries = []
    for index, item in enumerate(items):
        if not isinstance(item, wire.CompactionTrigger):  # A trigger applies only to this turn.
            item_id = item.id if item.id and item.id not in taken else new_item_id(item)
            taken.add(item_id)
            named = replace(item, id=item_id)
            entries.append(HistoryItem(item_id, to_compact_json(named, f"{parent}[{index}]"), False, named))
    return entries


def reject_stale_tool_output(history: History, inputs: Sequence[wire.Item]) -> None:
    """Refuse a turn that ends with the output of a call that is not in the conversation's latest model turn.

    Two tool loops that share a conversation cause this. An output is sent right after its call, so the model would
    read the other loop's turn last, and would answer that.
    """
    if not (inputs and isinstance(newest := inputs[-1], wire.Output) and newest.call_id):
        return
    is_overtaken = call_seen = model_turn_ended = False
    for item in (*(entry.item for entry in history.entries), *inputs):
        if isinstance(item, wire.Output) or (isinstance(item, wire.Message) and item.role != "assistant"):
            model_turn_ended = call_seen
        elif (call_id := getattr(item, "call_id", None)) == newest.call_id:
            is_overtaken, call_seen, model_turn_ended = False, True, False
        elif model_turn_ended and (call_id or isinstance(item, wire.Message)):
            is_overtaken = True
    if is_overtaken:
        raise invalid(
            f"input[{len(inputs) - 1}].call_id",
            "The conversation has had another turn since this call, so the model would answer that turn. "
            "Use one conversation for each tool loop, or continue the call's response with previous_response_id.",
        )


def reject_unsupported(fields: Iterable[UnsupportedField]) -> None:
    """Raise for a field that every route would refuse."""
    for field in fields:
        if isinstance(field.rule_or_reason, str):
            raise unsupported(field.path, field.rule_or_reason)


def not_found(what: str, param: str | None = None) -> GatewayError:
    message = f"There is no such {what}. It was never stored, has expired, was deleted, or belongs to another key."
    return GatewayError(ErrorCode.NOT_FOUND, f"{param}: {message}" if param else message, param)


def no_previous_response_error() -> GatewayError:
    message = (
        "previous_response_id: There is no such response. It was not stored, has expired, was deleted, or belongs to "
        "another key. Send the whole history as `input`."
    )
    return GatewayError(ErrorCode.PREVIOUS_RESPONSE_NOT_FOUND, message, "previous_response_id")


def _too_large_error(param: str | None, limit: int) -> GatewayError:
    message = (
        f"The stored history is larger than {limit // MEGABYTE} MB. "
        "Start a new conversation, or raise GATEWAY_MAX_BODY_MB."
    )
    return GatewayError(ErrorCode.INVALID_REQUEST, message, param, status=413)
