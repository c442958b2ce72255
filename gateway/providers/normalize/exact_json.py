"""JSON that keeps every digit of a number. It is used when the gateway edits a call's arguments."""

from decimal import Decimal
from typing import Any

import msgspec

_decoder = msgspec.json.Decoder(float_hook=Decimal)
_encoder = msgspec.json.Encoder(decimal_format="number")

ERRORS = (msgspec.DecodeError, RecursionError, ArithmeticError)


def loads(text: str) -> Any:
    return _decoder.decode(text)


def dumps(value: Any) -> str:
    return _encoder.encode(value).decode()
