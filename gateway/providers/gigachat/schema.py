"""Reduces a JSON Schema to what GigaChat accepts. One unsupported keyword fails the whole request.

The result keeps `type` (one name, on every node), `description`, `properties`, `required`, `items` and an `enum` of
strings. Other keywords move to the description, so that the model can still follow them. GigaChat has no null and no
unions, so a nullable property becomes optional, and a value of several types may become a string. `Changes` records
both.
"""

import functools
from collections.abc import Iterable, Iterator, Set
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from gateway.providers.gigachat.restore import Changes

Node = dict[str, Any]

MAX_DEPTH = 32
MAX_EXPANSION = 256 * 1024  # Bytes that `$ref`s may add to one schema.
MAX_REQUEST_EXPANSION = 1024 * 1024  # The same for all schemas of a request. No GigaChat model can read more.
_MAX_CACHED = 32 * 1024

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_ANY_TYPE = frozenset({*_TYPES.values(), "null"})
_KEPT = frozenset({"type", "description", "properties", "required", "items", "enum"})
# These say nothing about the value.
_ANNOTATIONS = frozenset({"$schema", "$id", "$comment", "$defs", "definitions", "title", "encrypted"})


def reduce_schemas(schemas: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yields each reduced schema of one request, and whether it is less strict than the original."""
    left = MAX_REQUEST_EXPANSION
    for schema in schemas:
        reduced, weakened, _, added = _reduce_with_cache(schema, MAX_EXPANSION if left > 0 else 0)
        left -= added
        yield reduced, weakened


def changes_to_undo_in_arguments(schema: bytes) -> Changes:
    return _reduce_with_cache(schema, MAX_EXPANSION)[2]


def _reduce_with_cache(schema: bytes, budget: int) -> tuple[bytes, bool, Changes, int]:
    # An agent sends the same tools on every turn.
    return (_cached_reduce_schema if len(schema) <= _MAX_CACHED else _reduce_schema)(schema, budget)


def _reduce_schema(schema: bytes, budget: int) -> tuple[bytes, bool, Changes, int]:
    root = msgspec.json.decode(schema)
    reducer = _Reducer(root, budget)
    reduced = reducer.reduce(root, ("#",), 0, is_root=True)
    return msgspec.json.encode(reduced.node), reducer.weakened, reduced.changes, budget - reducer.budget


_cached_reduce_schema = functools.lru_cache(maxsize=1024)(_reduce_schema)


class _ReducedNode(NamedTuple):
    node: Node
    changes: Changes
    nullable: bool


class _DescriptionNotes(list[str]):
    """The sentences for one node's description."""

    def __init__(self) -> None:
        super().__init__()
        self.types: set[str] = set()  # Those of the alternatives that were merged into the node.


class _Reducer:
    def __init__(self, root: Node, budget: int) -> None:
        self.weakened = False
        self.budget = budget
        self._root = root

    def reduce(self, schema: Any, refs: tuple[str, ...], depth: int, *, is_root: bool = False) -> _ReducedNode:
        notes, changes = _DescriptionNotes(), Changes()
        followed_refs = list(refs)
        node = self._flatten_node(schema, followed_refs, notes, depth)
        kind = self._choose_single_type(node, notes, is_root)
        types = _allowed_types(node, notes)
        # The text "null" may well be meant as text, so a string that is merely nullable is left as it is.
        if kind == "string" and "enum" not in node and types - {"string", "null"}:
            changes.other_types = frozenset(types - {"string"})
        reduced: Node = {"type": kind}
        described = {key: value for key, value in node.items() if key not in _KEPT and key not in _ANNOTATIONS}
        if kind == "object":
            children = self._reduce_properties(node, tuple(followed_refs), depth, notes)
            reduced["properties"] = {name: child.node for name, child in children.items()}
            changes.properties = {name: child.changes for name, child in children.items() if child.changes}
            required = list(dict.fromkeys(_string_items(node.get("required"))))
            listed = [name for name in required if name in children]
            changes.made_optional = [name for name in listed if children[name].nullable]
            if still_required := [name for name in listed if not children[name].nullable]:
                reduced["required"] = still_required
            if len(listed) < len(required):
                described["required"] = required
        elif kind == "array":
            items = node.get("items")
            if isinstance(items, list):
                described["items"], items = items, {"anyOf": items}
            item = self.reduce(items if depth < MAX_DEPTH else None, tuple(followed_refs), depth + 1)
            reduced["items"], changes.items = item.node, item.changes or None
        if isinstance(values := node.get("enum"), list):
            if kind == "string" and _string_items(values):
                reduced["enum"] = _string_items(values)
            if reduced.get("enum") != values:
                described["enum"] = values
        if described.get("additionalProperties") is False:
            del described["additionalProperties"]
            notes.append("No other keys.")
        if described:
            notes.append(f"Must also satisfy: {_to_json_text(described)}")
        self.weakened |= bool(notes)
        own = _string_items([node.get("description"), None if is_root else node.get("title")])[:1]
        if description := " ".join([*own, *notes]):
            reduced["description"] = description
        # A value of any type may be null too, but that does not make it optional.
        return _ReducedNode(reduced, changes, nullable="null" in types and types != _ANY_TYPE)

    def _reduce_properties(
        self, node: Node, refs: tuple[str, ...], depth: int, notes: list[str]
    ) -> dict[str, _ReducedNode]:
        # GigaChat answers 422 to an object without `properties`, even one that takes no arguments.
        properties = _dict_or_empty(node.get("properties"))
        if properties and depth >= MAX_DEPTH:
            notes.append(f"Its keys: {_to_json_text(properties)}")
            return {}
        return {name: self.reduce(child, refs, depth + 1) for name, child in properties.items() if child is not False}

    def _flatten_node(self, schema: Any, followed_refs: list[str], notes: _DescriptionNotes, depth: int) -> Node:
        """One node with no `$ref`, `const` or combinator. `followed_refs` gains the references that were followed."""
        node = dict(_dict_or_empty(schema))
        if depth > MAX_DEPTH:
            return node
        if "const" in node:
            node["enum"] = [node.pop("const")]
        layers = [node]
        if isinstance(ref := node.get("$ref"), str):
            del node["$ref"]
            layers.append(
                self._flatten_node(self._resolve_ref(ref, followed_refs, notes), followed_refs, notes, depth + 1)
            )
        for member in _list_or_empty(node.pop("allOf", None)):
            layers.append(self._flatten_node(member, followed_refs, notes, depth + 1))
        for keyword in ("anyOf", "oneOf"):
            if members := _list_or_empty(node.pop(keyword, None)):
                layers.append(self._merge_alternatives(members, followed_refs, notes, depth))
        return _merge_nodes(layers[::-1]) if len(layers) > 1 else node

    def _merge_alternatives(
        self, members: list[Any], followed_refs: list[str], notes: _DescriptionNotes, depth: int
    ) -> Node:
        non_null = [member for member in members if _dict_or_empty(member).get("type") != "null"]
        if len(non_null) < len(members):
            notes.append("May be null.")
            notes.types.add("null")
        if len(non_null) < 2:
            return self._flatten_node(non_null[0], followed_refs, notes, depth + 1) if non_null else {}
        options = []
        for member in non_null:
            inner = _DescriptionNotes()
            options.append(self._flatten_node(member, followed_refs, inner, depth + 1))
            notes.types |= _allowed_types(options[-1], inner)
        first = options[0]
        if all(option.keys() <= {"type", "enum"} and _list_or_empty(option.get("enum")) for option in options):
            return {**first, "enum": [value for option in options for value in option["enum"]]}
        notes.append(f"One of: {_to_json_text(options)}")
        objects = [option for option in options if "properties" in option]
        if not objects or "properties" not in first:
            return {key: first[key] for key in ("type", "items") if key in first}
        variants: dict[str, dict[str, Any]] = {}
        for option in objects:
            for name, child in _dict_or_empty(option["properties"]).items():
                variants.setdefault(name, {})[_to_json_text(child)] = child
        always = set.intersection(*(set(_string_items(option.get("required"))) for option in objects))
        return {
            "type": "object",
            "properties": {name: {"anyOf": list(children.values())} for name, children in variants.items()},
            "required": [name for name in variants if name in always],
        }

    def _resolve_ref(self, ref: str, followed_refs: list[str], notes: list[str]) -> Node:
        target: Any = self._root if ref == "#" or ref.startswith("#/") else None
        for step in ref.split("/")[1:]:
            step = unquote(step).replace("~1", "/").replace("~0", "~")
            is_index = isinstance(target, list) and step.isdecimal() and len(step) < 9 and int(step) < len(target)
            target = target[int(step)] if is_index else _dict_or_empty(target).get(step)
        if not isinstance(target, dict):
            target = {}
        if ref in followed_refs:
            notes.append(f"Has the shape of {ref.rpartition('/')[2].strip('#') or 'the arguments'}, given above.")
        elif self.budget <= 0 or not target:
            notes.append(f"Follows the schema {ref}.")
        else:
            self.budget -= len(msgspec.json.encode(target)) + 64
            followed_refs.append(ref)
            return _dict_or_empty(target)
        return {"type": target.get("type", "object")}

    def _choose_single_type(self, node: Node, notes: list[str], is_root: bool) -> str:
        given = node.get("type")
        names = _string_items(given if isinstance(given, list) else [given])
        non_null = [name for name in names if name in _TYPES.values()]
        if is_root:
            if non_null not in ([], ["object"]):
                notes.append(f"Declared as {' or '.join(non_null)}.")
            return "object"
        if len(names) > 1 or len(non_null) < len(names):
            notes.append("May be null." if names == [*non_null[:1], "null"] else f"Type: {' or '.join(names)}.")
        if non_null:
            return non_null[0]
        if "properties" in node or "items" in node:
            return "object" if "properties" in node else "array"
        if values := [value for value in _list_or_empty(node.get("enum")) if value is not None]:
            return _TYPES[type(values[0])]
        if not notes:
            notes.append("Any JSON value.")
        return "string"


def _allowed_types(node: Node, notes: _DescriptionNotes) -> Set[str]:
    given = node.get("type")
    own = set(_string_items(given if isinstance(given, list) else [given]))
    if not own:
        own = {_TYPES.get(type(value), "null") for value in _list_or_empty(node.get("enum"))}
        own |= {kind for key, kind in (("properties", "object"), ("items", "array")) if key in node}
    return own | notes.types or _ANY_TYPE


def _merge_nodes(layers: list[Node]) -> Node:
    """Merges the nodes, as `allOf` does. If they differ on a keyword, the last one wins."""
    merged: Node = {}
    properties: dict[str, list[Any]] = {}
    for layer in layers:
        merged |= layer
        for name, child in _dict_or_empty(layer.get("properties")).items():
            properties.setdefault(name, []).append(child)
    if "properties" in merged:
        merged["properties"] = {
            name: each[0] if len(each) == 1 else {"allOf": each} for name, each in properties.items()
        }
    if "required" in merged:
        merged["required"] = [name for layer in layers for name in _string_items(layer.get("required"))]
    return merged


def _dict_or_empty(value: Any) -> Node:
    return value if isinstance(value, dict) else {}


def _list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _string_items(value: Any) -> list[str]:
    return [item for item in _list_or_empty(value) if isinstance(item, str)]


def _to_json_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()
