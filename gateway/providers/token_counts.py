"""Decodes a reply's usage apart from its frame, so that an impossible count does not make the frame malformed."""

from collections.abc import Callable
from typing import Annotated, ClassVar, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from gateway.core.rules import Rule
from gateway.providers.rules import IMPOSSIBLE_COUNT

Count = Annotated[int, Meta(ge=0, le=2**53)]
NULL = Raw(b"null")


class TokenCounts(Struct):
    """A provider's usage object. Every field has a default."""

    summed_fields: ClassVar[tuple[str, ...]] = ()  # The input and output totals are made from these.


Counts = TypeVar("Counts", bound=TokenCounts)


def decode_counts(raw: Raw, counts_type: type[Counts], tolerate: Callable[[Rule], None]) -> Counts | None:
    """Leaves out an impossible detail. Returns None if a total is impossible, because it must not be estimated."""
    try:
        return msgspec.json.decode(raw, type=counts_type, strict=False)  # Also accepts `12.0` and `"12"`.
    except msgspec.ValidationError:
        tolerate(IMPOSSIBLE_COUNT)
    if not bytes(raw).startswith(b"{"):
        return None
    given, possible = msgspec.json.decode(raw, type=dict[str, Raw]), {}
    for field in msgspec.structs.fields(counts_type):
        if field.encode_name in given:
            try:
                possible[field.name] = msgspec.json.decode(given[field.encode_name], type=field.type, strict=False)
            except msgspec.ValidationError:
                if field.name in counts_type.summed_fields:
                    return None
    return counts_type(**possible)
