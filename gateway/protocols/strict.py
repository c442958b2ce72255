"""Strict decoding of a JSON body into wire structs, with error messages that never quote the user's values.

The fast path decodes a body that matches the structs exactly. Any other body takes the slow path: it is parsed as plain
JSON, normalized, and converted to the same structs. Both paths give the same result for a body that both accept.
"""

import codecs
import functools
import re
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct, inspect

from gateway.core import rules
from gateway.core.errors import GatewayError, invalid, unsupported
from gateway.core.json_values import is_within_depth
from gateway.core.settings import ROUTING_FIELDS
from gateway.core.turn import UnsupportedField
from gateway.protocols.value_limit import MAX_VALUES, check_body_limits

MAX_DEPTH = 100  # The nesting limit for free-form JSON, such as a schema.

# A high surrogate with no low one after it, or a low surrogate with no high one before it.
_LONE_SURROGATE = re.compile(
    r"\\u[dD](?:[89abAB]\w\w(?!\\u[dD][c-fC-F])|[c-fC-F]\w\w(?<!\\u[dD][89abAB]\w\w\\u\w\w\w\w))"
)
_ERROR_WITH_PATH = re.compile(r"(.*?)(?: - at `\$\.?([^`]*)`)?", re.DOTALL)
_UNPRINTABLE = re.compile(r"[^\w$-]", re.ASCII)
_ROUTING_NAMES = frozenset(name.replace("_", "") for name in ROUTING_FIELDS)  # Matches `baseUrl` and `base_url`.
# What other gateways and vendors add to their replies, which clients then send back in a history. None is user input.
_HISTORY_PATHS = ("messages[", "input[", "items[")
_FOREIGN_REPLY_FIELDS = frozenset(
    {"provider_specific_fields", "thinking_blocks", "reasoning_items"}  # LiteLLM
    | {"reasoning_details"}  # OpenRouter, MiniMax
    | {"extra_content", "thought_signature"}  # Gemini's Chat endpoint
    | {"provider_data"}  # The OpenAI Agents SDK
    | {"token_ids", "stop_reason"}  # vLLM
    | {"executed_tools"}  # Groq
    | {"functions_state_id"}  # GigaChat
)


class StrictStruct(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base of every inbound struct. Its `Any` fields hold free-form data, which is not checked."""

    implied_by: ClassVar[str | None] = None  # An object that has this key and no tag gets this type.


W = TypeVar("W", bound=StrictStruct)


class StrictDecoder(Generic[W]):
    accepts_python_names: ClassVar[bool] = False  # Whether a renamed field, such as `topK`, may be spelled `top_k`.

    def __init__(self, wire: type[W], max_values: int = MAX_VALUES) -> None:
        self._wire = wire
        self._max_values = max_values
        self._decoder = msgspec.json.Decoder(wire)

    def decode(self, body: bytes, ignored: frozenset[str]) -> tuple[W, list[UnsupportedField]]:
        request = self.decode_exact(body)
        return self.convert(parse_json(body), ignored) if request is None else (request, [])

    def decode_exact(self, body: bytes) -> W | None:
        """The fast path. None if the body needs the slow one."""
        check_body_limits(body, self._max_values)
        try:
            return self._decode_fast(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None

    def convert(self, value: Any, ignored: frozenset[str]) -> tuple[W, list[UnsupportedField]]:
        """Convert parsed JSON to the wire struct. This changes `value` in place."""
        unsupported_fields: list[UnsupportedField] = []

        def on_unknown(parent: str, key: str) -> None:
            if key in ignored:
                unsupported_fields.append(UnsupportedField(_join_path(parent, key), rules.DECLARED_FIELD))
                return
            if key in _FOREIGN_REPLY_FIELDS and parent.startswith(_HISTORY_PATHS):
                unsupported_fields.append(UnsupportedField(_join_path(parent, key), rules.FOREIGN_FIELD))
                return
            path = _join_path(parent, _UNPRINTABLE.sub("?", key[:64]))
            if key.lower().replace("_", "") in _ROUTING_NAMES:
                raise unsupported(
                    path, "A request cannot choose a destination, a credential or TLS settings. Remove it."
                )
            unsupported_fields.append(self._handle_unknown_field(path))

        self._allowed_fields.normalize(value, "", on_unknown)
        try:
            return msgspec.convert(value, self._wire), unsupported_fields
        except msgspec.ValidationError as error:
            raise _map_validation_error(str(error)) from None

    def _handle_unknown_field(self, path: str) -> UnsupportedField:
        raise unsupported(
            path, "Unknown field. Remove it or, if it is harmless, add its name to GATEWAY_IGNORED_FIELDS."
        )

    def _decode_fast(self, body: bytes) -> W:
        return self._decoder.decode(body)

    @functools.cached_property
    def _allowed_fields(self) -> "_AllowedFields":
        return _AllowedFields(inspect.type_info(self._wire), self.accepts_python_names)


def parse_json(body: bytes) -> Any:
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        try:
            return msgspec.json.decode(body)
        except msgspec.DecodeError:
            # A client that truncates tool output by UTF-16 units can leave a lone surrogate, and resends it every turn.
            return msgspec.json.decode(_replace_lone_surrogates(body))
    except RecursionError:
        raise invalid(None, f"The body is nested too deeply. The limit is {MAX_DEPTH} levels.") from None
    except UnicodeDecodeError:
        raise invalid(None, "The body is not UTF-8. Encode it as UTF-8.") from None
    except msgspec.ValidationError:
        raise invalid(None, "The body contains a number that is out of range.") from None
    except msgspec.DecodeError as error:
        position = re.search(r" \(byte \d+\)", str(error))
        where = position[0] if position else " (it ends too soon)"
        raise invalid(None, f"The body is not valid JSON{where}. Send one JSON object, in UTF-8.") from None


def _replace_lone_surrogates(body: bytes) -> bytes:
    body.decode()  # It raises unless the body is UTF-8, which never has the byte 0xFF.
    # Escaped backslashes are hidden first, so that every backslash that remains starts an escape.
    # `sub` on bytes would take 80 bytes of memory for each match, so it runs on a string of one character per byte.
    hidden = body.replace(b"\\\\", b"\xff\xff").decode("latin-1")
    return _LONE_SURROGATE.sub(r"\\ufffd", hidden).encode("latin-1").replace(b"\xff", b"\\")


def to_compact_json(data: Any, path: str) -> bytes:
    """Encode free-form data as compact JSON. Refuses data that is nested too deeply for later steps."""
    try:
        encoded = msgspec.json.encode(data)
        if len(encoded) <= 2 * MAX_DEPTH or _count_opening_brackets(encoded) <= MAX_DEPTH:
            return encoded
        if is_within_depth(msgspec.to_builtins(data), MAX_DEPTH):
            return encoded
    except RecursionError:
        pass
    raise invalid(path, f"This value is nested too deeply. The limit is {MAX_DEPTH} levels.")


def _count_opening_brackets(text: bytes) -> int:
    return len(text) - len(text.replace(b"{", b"").replace(b"[", b""))  # `replace` searches faster than `count`.


def is_json_object_within_depth(text: str) -> bool:
    """Whether this is a JSON object that a request may contain. A client sends a call's arguments back as an object."""
    try:
        return is_within_depth(msgspec.json.decode(text, type=dict), MAX_DEPTH)
    except (msgspec.DecodeError, RecursionError):
        return False


class _AllowedFields:
    """The structs and the lists of structs that are allowed at one position in a body."""

    def __init__(self, info: inspect.Type, python_names: bool) -> None:
        options = info.types if isinstance(info, inspect.UnionType) else (info,)
        structs = [option for option in options if isinstance(option, inspect.StructType)]
        self._item = next(
            (
                _AllowedFields(option.item_type, python_names)
                for option in options
                if isinstance(option, inspect.ListType)
            ),
            None,
        )
        self._tag_field = structs[0].tag_field if structs else None
        self._implied = {key: struct.tag for struct in structs if (key := getattr(struct.cls, "implied_by", None))}
        self._fields = {
            struct.tag: {field.encode_name: _AllowedFields(field.type, python_names) for field in struct.fields}
            for struct in structs
            if struct.forbid_unknown_fields
        }
        self._renamed = {
            field.name: field.encode_name
            for struct in structs
            for field in struct.fields
            if python_names and field.name != field.encode_name
        }

    def normalize(self, value: Any, path: str, on_unknown: Callable[[str, str], None]) -> None:
        """Drops nulls and fills in implied tags. An unknown field is dropped too, unless `on_unknown` raises."""
        if isinstance(value, list) and self._item:
            for index, item in enumerate(value):
                self._item.normalize(item, f"{path}[{index}]", on_unknown)
        elif isinstance(value, dict) and (fields := self._fill_in_tag_and_get_fields(value)) is not None:
            if self._renamed:
                self._rename_snake_case_keys(value, path)
            for key, child in list(value.items()):
                if child is None:
                    del value[key]
                elif key in fields:
                    if isinstance(child, dict | list):
                        fields[key].normalize(child, _join_path(path, key), on_unknown)
                elif key != self._tag_field:
                    on_unknown(path, key)
                    del value[key]

    def _rename_snake_case_keys(self, value: dict[str, Any], path: str) -> None:
        for key in [key for key in value if key in self._renamed and value[key] is not None]:
            name = self._renamed[key]
            if value.get(name) is not None:
                raise invalid(_join_path(path, key), f"This field is also given as {name}. Send only one of the two.")
            value[name] = value.pop(key)

    def _fill_in_tag_and_get_fields(self, value: dict[str, Any]) -> "dict[str, _AllowedFields] | None":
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


def _map_validation_error(error: str) -> GatewayError:
    """Convert a msgspec error. Its text quotes the user's values, so only the kind of error and the path are used."""
    parsed = _ERROR_WITH_PATH.fullmatch(error)
    problem, path = (parsed[1], parsed[2] or "") if parsed else ("", "")
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
        return invalid(_join_path(path, missing[1]), "This field is required.")
    if problem.startswith("Expected"):
        expected = problem.replace("`", "").replace(" | null", "").replace("str", "string")
        return invalid(path or None, f"{expected}." if path else "The body must be a JSON object.")
    if problem.startswith("Invalid") and path.endswith(".type"):
        return unsupported(path, "Unknown type, or a type that is not allowed here. Fix the type or remove the object.")
    return invalid(path or None, "This value is not allowed. See the API reference for the values of this field.")


def _join_path(parent: str, key: str) -> str:
    return f"{parent}.{key}" if parent else key
