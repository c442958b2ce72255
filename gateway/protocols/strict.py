"""Strict decoding of a JSON body into wire structs, with errors in our own words.

A tidy body decodes in one pass. Any other is read loosely, tidied along the structs' own shape, and converted, so
that the two ways agree on all that they both accept.
"""

import codecs
import functools
import re
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct, inspect

from gateway.core import rules
from gateway.core.errors import GatewayError, invalid, unsupported
from gateway.core.settings import ROUTING_FIELDS
from gateway.core.turn import UnsupportedField
from gateway.protocols.value_limit import check_value_count

MAX_DEPTH = 100  # Of JSON that is data to us, such as a schema.

# A valid pair, any other escape, or a surrogate on its own. Matching the first two keeps the scan in step.
_ESCAPES = re.compile(r"\\ud[89ab]\w\w\\ud[c-f]\w\w|\\[^u]|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_LOCATED = re.compile(r"(.*?)(?: - at `\$\.?([^`]*)`)?", re.DOTALL)
_UNPRINTABLE = re.compile(r"[^\w$-]", re.ASCII)


class StrictStruct(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base of every inbound struct. Its `Any` values are data, and are not looked into."""

    implied_by: ClassVar[str | None] = None  # An object with this key and no tag is of this type.


W = TypeVar("W", bound=StrictStruct)


class StrictDecoder(Generic[W]):
    def __init__(self, wire: type[W]) -> None:
        self._wire = wire
        self._decoder = msgspec.json.Decoder(wire)

    def decode(self, body: bytes, ignored: frozenset[str]) -> tuple[W, list[UnsupportedField]]:
        check_value_count(body)
        try:
            return self._decode_fast(body), []
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return self.convert(parse_json(body), ignored)

    def convert(self, value: Any, ignored: frozenset[str]) -> tuple[W, list[UnsupportedField]]:
        """Changes `value` in place."""
        asides: list[UnsupportedField] = []
        self._shape.tidy(value, "", ignored, asides)
        try:
            return msgspec.convert(value, self._wire), asides
        except msgspec.ValidationError as error:
            raise _explained(str(error)) from None

    def _decode_fast(self, body: bytes) -> W:
        return self._decoder.decode(body)

    @functools.cached_property
    def _shape(self) -> "_Shape":
        return _Shape(inspect.type_info(self._wire))


def parse_json(body: bytes) -> Any:
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        try:
            return msgspec.json.decode(body)
        except msgspec.DecodeError:
            # A client that cuts a tool's output by UTF-16 units leaves half an emoji, and resends it on every turn.
            return msgspec.json.decode(
                _ESCAPES.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], body.decode())
            )
    except RecursionError:
        raise invalid(None, f"The body is nested too deeply. The limit is {MAX_DEPTH} levels.") from None
    except UnicodeDecodeError:
        raise invalid(None, "The body is not UTF-8. Save it in that encoding.") from None
    except msgspec.ValidationError:
        raise invalid(None, "The body holds a number that is out of range.") from None
    except msgspec.DecodeError as error:
        place = re.search(r" \(byte \d+\)", str(error))
        where = place[0] if place else " (it ends too soon)"
        raise invalid(None, f"The body is not valid JSON{where}. Send one JSON object, in UTF-8.") from None


def to_compact_json(data: Any, path: str) -> bytes:
    """Data as compact JSON, once it is known to be shallow enough for any later step."""
    try:
        frozen = msgspec.json.encode(data)
        if frozen.count(b"{") + frozen.count(b"[") <= MAX_DEPTH or _is_shallow(msgspec.to_builtins(data)):
            return frozen
    except RecursionError:
        pass
    raise invalid(path, f"It is nested too deeply. The limit is {MAX_DEPTH} levels.")


def _is_shallow(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_DEPTH):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            return True
    return False


class _Shape:
    """The structs and the lists of structs that may stand in one place of a body."""

    def __init__(self, info: inspect.Type) -> None:
        options = info.types if isinstance(info, inspect.UnionType) else (info,)
        structs = [option for option in options if isinstance(option, inspect.StructType)]
        self._item = next(
            (_Shape(option.item_type) for option in options if isinstance(option, inspect.ListType)), None
        )
        self._tag_field = structs[0].tag_field if structs else None
        self._implied = {key: struct.tag for struct in structs if (key := getattr(struct.cls, "implied_by", None))}
        self._fields = {
            struct.tag: {field.encode_name: _Shape(field.type) for field in struct.fields}
            for struct in structs
            if struct.forbid_unknown_fields
        }

    def tidy(self, value: Any, path: str, ignored: frozenset[str], asides: list[UnsupportedField]) -> None:
        """Drops nulls and ignored fields, fills in implied tags, and refuses unknown fields."""
        if isinstance(value, list) and self._item:
            for index, item in enumerate(value):
                self._item.tidy(item, f"{path}[{index}]", ignored, asides)
        elif isinstance(value, dict) and (fields := self._fields_of(value)) is not None:
            for key, child in list(value.items()):
                if child is None:
                    del value[key]
                elif key in fields:
                    if isinstance(child, dict | list):
                        fields[key].tidy(child, _joined(path, key), ignored, asides)
                elif key != self._tag_field:
                    if key not in ignored:
                        raise _unknown_field(path, key)
                    del value[key]
                    asides.append(UnsupportedField(_joined(path, key), rules.DECLARED_FIELD))

    def _fields_of(self, value: dict[str, Any]) -> "dict[str, _Shape] | None":
        if self._tag_field is None:
            return self._fields.get(None)
        tag = value.get(self._tag_field)
        if tag is None:
            tag = next((tag for key, tag in self._implied.items() if key in value), None)
            if tag is None and len(self._fields) == 1:
                (tag,) = self._fields
            if tag is None:
                value.pop(self._tag_field, None)
                return None
            value[self._tag_field] = tag
        return self._fields.get(tag) if isinstance(tag, str) else None


def _unknown_field(parent: str, key: str) -> GatewayError:
    path = _joined(parent, _UNPRINTABLE.sub("?", key[:64]))
    if key.lower() in ROUTING_FIELDS:
        return unsupported(path, "A request cannot choose a destination, a credential or TLS settings. Remove it.")
    return unsupported(path, "Unknown field. Remove it or, if it is harmless, add its name to GATEWAY_IGNORED_FIELDS.")


def _explained(error: str) -> GatewayError:
    """msgspec quotes the user's values, so only the kind of the fault and its path are taken from its text."""
    located = _LOCATED.fullmatch(error)
    what, path = (located[1], located[2] or "") if located else ("", "")
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", what):
        return invalid(_joined(path, missing[1]), "This field is required.")
    if what.startswith("Expected"):
        wanted = what.replace("`", "").replace(" | null", "").replace("str", "string")
        return invalid(path or None, f"{wanted}." if path else "The body must be a JSON object.")
    if what.startswith("Invalid") and path.endswith(".type"):
        return unsupported(path, "Unknown type, or one that may not stand here. Remove the object.")
    return invalid(path or None, "This value is not among those that the field takes.")


def _joined(parent: str, key: str) -> str:
    return f"{parent}.{key}" if parent else key
