"""A JSON Schema, reduced to what GigaChat takes. One keyword too many fails the whole request.

What stays is `type` (one name, on every node), `description`, `properties`, `required`, `items` and an `enum` of
strings. What goes is told in the description, so that the model can still obey it.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

Node = dict[str, Any]

MAX_DEPTH = 32
MAX_EXPANSION = 256 * 1024  # Bytes that `$ref`s may add to one schema.
MAX_EXPANSION_IN_ALL = 1024 * 1024  # To those of one request. It is more than any GigaChat model can read.
_MAX_CACHED = 32 * 1024

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_KEPT = frozenset({"type", "description", "properties", "required", "items", "enum"})
# These say nothing about the value.
_SILENT = frozenset({"$schema", "$id", "$comment", "$defs", "definitions", "title", "encrypted"})


def reduce_schemas(schemas: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each reduced schema of one request, and whether it asks for less than the given one."""
    left = MAX_EXPANSION_IN_ALL
    for schema in schemas:
        # An agent sends the same tools on every turn.
        reduce = _cached if len(schema) <= _MAX_CACHED else _reduce
        reduced, weakened, added = reduce(schema, MAX_EXPANSION if left > 0 else 0)
        left -= added
        yield reduced, weakened


def _reduce(schema: bytes, budget: int) -> tuple[bytes, bool, int]:
    root = msgspec.json.decode(schema)
    reducer = _Reducer(root, budget)
    reduced = reducer.reduce(root, ("#",), 0, is_root=True)
    return msgspec.json.encode(reduced), reducer.weakened, budget - reducer.budget


_cached = functools.lru_cache(maxsize=1024)(_reduce)


class _Reducer:
    def __init__(self, root: Node, budget: int) -> None:
        self.weakened = False
        self.budget = budget
        self._root = root

    def reduce(self, schema: Any, refs: tuple[str, ...], depth: int, *, is_root: bool = False) -> Node:
        notes: list[str] = []
        opened = list(refs)
        node = self._flatten(schema, opened, notes, depth)
        kind = self._type_of(node, notes, is_root)
        reduced: Node = {"type": kind}
        told = {key: value for key, value in node.items() if key not in _KEPT and key not in _SILENT}
        if kind == "object":
            reduced["properties"] = self._properties(node, tuple(opened), depth, notes)
            required = list(dict.fromkeys(_strings(node.get("required"))))
            if listed := [name for name in required if name in reduced["properties"]]:
                reduced["required"] = listed
            if len(listed) < len(required):
                told["required"] = required
        elif kind == "array":
            items = node.get("items")
            if isinstance(items, list):
                told["items"], items = items, {"anyOf": items}
            reduced["items"] = self.reduce(items if depth < MAX_DEPTH else None, tuple(opened), depth + 1)
        if isinstance(values := node.get("enum"), list):
            if kind == "string" and _strings(values):
                reduced["enum"] = _strings(values)
            if reduced.get("enum") != values:
                told["enum"] = values
        if told.get("additionalProperties") is False:
            del told["additionalProperties"]
            notes.append("No other keys.")
        if told:
            notes.append(f"Must also satisfy: {_json(told)}")
        self.weakened |= bool(notes)
        own = _strings([node.get("description"), None if is_root else node.get("title")])[:1]
        if description := " ".join([*own, *notes]):
            reduced["description"] = description
        return reduced

    def _properties(self, node: Node, refs: tuple[str, ...], depth: int, notes: list[str]) -> Node:
        # GigaChat answers 422 to an object without `properties`, even one that takes no arguments.
        properties = _node(node.get("properties"))
        if properties and depth >= MAX_DEPTH:
            notes.append(f"Its keys: {_json(properties)}")
            return {}
        return {name: self.reduce(child, refs, depth + 1) for name, child in properties.items() if child is not False}

    def _flatten(self, schema: Any, opened: list[str], notes: list[str], depth: int) -> Node:
        """One node with no `$ref`, `const` or combinator. `opened` gains the references that were followed."""
        node = dict(_node(schema))
        if depth > MAX_DEPTH:
            return node
        if "const" in node:
            node["enum"] = [node.pop("const")]
        layers = [node]
        if isinstance(ref := node.get("$ref"), str):
            del node["$ref"]
            layers.append(self._flatten(self._follow(ref, opened, notes), opened, notes, depth + 1))
        for member in _list(node.pop("allOf", None)):
            layers.append(self._flatten(member, opened, notes, depth + 1))
        for keyword in ("anyOf", "oneOf"):
            if members := _list(node.pop(keyword, None)):
                layers.append(self._either(members, opened, notes, depth))
        return _merged(layers[::-1]) if len(layers) > 1 else node

    def _either(self, members: list[Any], opened: list[str], notes: list[str], depth: int) -> Node:
        real = [member for member in members if _node(member).get("type") != "null"]
        if len(real) < len(members):
            notes.append("May be null.")
        if len(real) < 2:
            return self._flatten(real[0], opened, notes, depth + 1) if real else {}
        options = [self._flatten(member, opened, [], depth + 1) for member in real]
        first = options[0]
        if all(option.keys() <= {"type", "enum"} and _list(option.get("enum")) for option in options):
            return {**first, "enum": [value for option in options for value in option["enum"]]}
        notes.append(f"One of: {_json(options)}")
        objects = [option for option in options if "properties" in option]
        if not objects or "properties" not in first:
            return {key: first[key] for key in ("type", "items") if key in first}
        variants: dict[str, dict[str, Any]] = {}
        for option in objects:
            for name, child in _node(option["properties"]).items():
                variants.setdefault(name, {})[_json(child)] = child
        always = set.intersection(*(set(_strings(option.get("required"))) for option in objects))
        return {
            "type": "object",
            "properties": {name: {"anyOf": list(children.values())} for name, children in variants.items()},
            "required": [name for name in variants if name in always],
        }

    def _follow(self, ref: str, opened: list[str], notes: list[str]) -> Node:
        target: Any = self._root if ref == "#" or ref.startswith("#/") else None
        for step in ref.split("/")[1:]:
            step = unquote(step).replace("~1", "/").replace("~0", "~")
            is_index = isinstance(target, list) and step.isdecimal() and len(step) < 9 and int(step) < len(target)
            target = target[int(step)] if is_index else _node(target).get(step)
        if not isinstance(target, dict):
            target = {}
        if ref in opened:
            notes.append(f"Has the shape of {ref.rpartition('/')[2].strip('#') or 'the arguments'}, given above.")
        elif self.budget <= 0 or not target:
            notes.append(f"Follows the schema {ref}.")
        else:
            self.budget -= len(msgspec.json.encode(target)) + 64
            opened.append(ref)
            return _node(target)
        return {"type": target.get("type", "object")}

    def _type_of(self, node: Node, notes: list[str], is_root: bool) -> str:
        given = node.get("type")
        names = _strings(given if isinstance(given, list) else [given])
        real = [name for name in names if name in _TYPES.values()]
        if is_root:
            if real not in ([], ["object"]):
                notes.append(f"Declared as {' or '.join(real)}.")
            return "object"
        if len(names) > 1 or len(real) < len(names):
            notes.append("May be null." if names == [*real[:1], "null"] else f"Type: {' or '.join(names)}.")
        if real:
            return real[0]
        if "properties" in node or "items" in node:
            return "object" if "properties" in node else "array"
        if values := [value for value in _list(node.get("enum")) if value is not None]:
            return _TYPES[type(values[0])]
        if not notes:
            notes.append("Any JSON value.")
        return "string"


def _merged(layers: list[Node]) -> Node:
    """A node that asks for what they all do. Where they differ on a keyword, the last stands."""
    merged: Node = {}
    properties: dict[str, list[Any]] = {}
    for layer in layers:
        merged |= layer
        for name, child in _node(layer.get("properties")).items():
            properties.setdefault(name, []).append(child)
    if "properties" in merged:
        merged["properties"] = {
            name: each[0] if len(each) == 1 else {"allOf": each} for name, each in properties.items()
        }
    if "required" in merged:
        merged["required"] = [name for layer in layers for name in _strings(layer.get("required"))]
    return merged


def _node(value: Any) -> Node:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _strings(value: Any) -> list[str]:
    return [item for item in _list(value) if isinstance(item, str)]


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
