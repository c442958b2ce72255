"""Converts a call's arguments from the reduced schema back to the types of the client's schema."""

from decimal import Decimal
from typing import Any

from msgspec import Struct

from gateway.providers.normalize import exact_json

_TYPES = {bool: "boolean", int: "integer", Decimal: "number", list: "array", dict: "object", type(None): "null"}


class Changes(Struct):
    """What the reduction changed in one node of a schema, and below it."""

    other_types: frozenset[str] = frozenset()  # The node is offered as a string, but also allows these types.
    made_optional: list[str] = []  # Properties that were required and nullable.
    properties: "dict[str, Changes]" = {}
    items: "Changes | None" = None

    def __bool__(self) -> bool:
        return bool(self.other_types or self.made_optional or self.properties or self.items)


def restore_arguments(arguments: str, changes: Changes) -> str:
    try:
        given = exact_json.loads(arguments or "{}")
        restored = _restore_value(given, changes)
        return arguments if restored == given else exact_json.dumps(restored)
    except exact_json.ERRORS:
        return arguments


def _restore_value(value: Any, changes: Changes) -> Any:
    if isinstance(value, str) and changes.other_types:
        return _parse_as_declared_type(value, changes.other_types)
    if isinstance(value, list) and changes.items:
        return [_restore_value(item, changes.items) for item in value]
    if isinstance(value, dict):
        inner = {
            name: _restore_value(value[name], child) for name, child in changes.properties.items() if name in value
        }
        return value | inner | {name: None for name in changes.made_optional if name not in value}
    return value


def _parse_as_declared_type(text: str, types: frozenset[str]) -> Any:
    try:
        value = exact_json.loads(text)
    except exact_json.ERRORS:
        return text
    kind = _TYPES.get(type(value))
    if kind in ("integer", "number") and str(value) != text:
        return text  # Such as the commit id `12e3456`.
    return value if kind in types or (kind == "integer" and "number" in types) else text
