"""How items are stored between turns, and how they are listed.

A stored item is the public API's item, as it was sent or emitted, with an id. It is decoded like request input, so
old databases stay readable as long as old clients keep working.
"""

from collections.abc import Iterable

import msgspec

from gateway.core.errors import GatewayError
from gateway.core.ids import new_id
from gateway.protocols.base import Json
from gateway.protocols.responses.wire import items as wire
from gateway.protocols.responses.wire.request import NewItems
from gateway.protocols.strict import StrictDecoder, parse_json

ITEMS = StrictDecoder(NewItems)

_ITEM = msgspec.json.Decoder(wire.Item)
_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "function_call_output": "fco"}
_PART_DEFAULTS: dict[str, Json] = {
    "output_text": {"annotations": [], "logprobs": []},
    "input_image": {"detail": "auto"},
}


def read_item(body: bytes) -> wire.Item:
    try:
        item: wire.Item = _ITEM.decode(body)
    except msgspec.ValidationError:
        (item,) = ITEMS.convert({"items": [parse_json(body)]}, frozenset())[0].items
    return item


def new_item_id(item: wire.Item) -> str:
    return new_id(_PREFIXES.get(item.type, "item"))


def survives_compaction(item: wire.Item) -> bool:
    """Whether compaction keeps the item. It keeps system and developer messages, tools and settings."""
    if isinstance(item, wire.Message):
        return item.role in ("system", "developer")
    return isinstance(item, wire.AdditionalTools | wire.ConfigurationUpdate)


def item_with_defaults(body: bytes) -> Json:
    """The item with its default fields filled in. A client may omit them, but the SDKs expect them in replies."""
    item: Json = msgspec.json.decode(body)
    kind = item["type"]
    if kind == "reasoning":
        item.setdefault("summary", [])
    elif kind == "message" or kind.endswith(("_call", "_output")):
        item.setdefault("status", "completed")
    if kind == "message" and isinstance(text := item["content"], str):
        item["content"] = [{"type": "output_text" if item["role"] == "assistant" else "input_text", "text": text}]
    for name in ("content", "output"):
        if isinstance(parts := item.get(name), list) and kind in ("message", "function_call_output"):
            item[name] = [_PART_DEFAULTS.get(part["type"], {}) | part for part in parts]
    return item


def encode_item_list(bodies: Iterable[bytes], *, has_more: bool) -> Json:
    items = [item_with_defaults(body) for body in bodies]
    first, last = (items[0]["id"], items[-1]["id"]) if items else (None, None)
    return {"object": "list", "data": items, "first_id": first, "last_id": last, "has_more": has_more}


def build_terminal_event(response: Json, number: int) -> Json:
    """The terminal event of a response that was not ended by its writer, such as a cancelled one."""
    # There are only three terminal events. The closest one to "cancelled" is `response.incomplete`.
    name = "incomplete" if response["status"] == "cancelled" else response["status"]
    return {"type": f"response.{name}", "response": response, "sequence_number": number}


def as_failed_response(response: Json, error: GatewayError) -> Json:
    details = {"code": error.code.value, "message": error.message}
    return {**response, "status": "failed", "error": details, "completed_at": None, "incomplete_details": None}
