"""Fast decoding of a request whose messages have no `type`, as the OpenAI SDKs and OpenCode send them."""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict

from gateway.core.turn import UnsupportedField
from gateway.protocols.mixed_shapes import flatten_fields_as_in_responses
from gateway.protocols.responses.wire.items import Item, Message
from gateway.protocols.responses.wire.request import Request
from gateway.protocols.strict import StrictDecoder

R = TypeVar("R", bound=Request)

_MESSAGE = msgspec.json.Decoder(Message)
_ITEM = msgspec.json.Decoder(Item)


class RequestDecoder(StrictDecoder[R]):
    """msgspec requires the tag in a union, but not for a single struct. So such items are decoded one by one."""

    def __init__(self, wire: type[R]) -> None:
        super().__init__(wire)
        with_raw_items = msgspec.defstruct(wire.__name__, [("input", list[msgspec.Raw])], bases=(wire,), kw_only=True)
        self._raw_items_decoder = msgspec.json.Decoder(with_raw_items)

    def convert(self, value: Any, ignored: frozenset[str]) -> tuple[R, list[UnsupportedField]]:
        flatten_fields_as_in_responses(value)
        return super().convert(value, ignored)

    def _decode_fast(self, body: bytes) -> R:
        try:
            return super()._decode_fast(body)  # It stops at the first item without a type, usually the very first.
        except msgspec.ValidationError as error:
            if not str(error).startswith("Object missing required field `type`"):
                raise
        fields = asdict(self._raw_items_decoder.decode(body))
        fields["input"] = [_decode_item(raw) for raw in fields["input"]]
        return self._wire(**fields)


def _decode_item(raw: msgspec.Raw) -> Item:
    try:
        return _MESSAGE.decode(raw)  # Any other item fails at its first field or two.
    except msgspec.ValidationError:
        item: Item = _ITEM.decode(raw)
        return item
