"""Adds missing null arguments.

In a strict schema, an optional parameter is required and nullable. If the provider does not enforce the schema, the
model often omits it.
"""

from typing import Any

import msgspec

from gateway.core.subschemas import COMBINATORS, Node
from gateway.providers.normalize import exact_json

_MAX_STEPS = 100_000  # References in a schema can make the work grow exponentially.


def with_missing_nulls(schema: bytes, arguments: str) -> str:
    """The arguments, with null for each missing property that is required and nullable."""
    try:
        value = exact_json.loads(arguments)
        return exact_json.dumps(value) if _NullFiller(msgspec.json.decode(schema)).fill(value) else arguments
    except exact_json.ERRORS:
        return arguments


class _NullFiller:
    def __init__(self, root: Node) -> None:
        self._root = root
        self._steps = 0

    def fill(self, arguments: Node) -> bool:
        changed = False
        pending: list[tuple[Any, Any]] = [(self._root, arguments)]
        while pending and self._steps < _MAX_STEPS:
            schema, value = pending.pop()
            nodes = self._expand_subschemas(schema)
            if isinstance(value, list):
                items = {"anyOf": [node["items"] for node in nodes if "items" in node]}
                pending += [(items, item) for item in value if isinstance(item, dict | list)]
            elif isinstance(value, dict):
                objects = [node for node in nodes if isinstance(node.get("properties"), dict)]
                matching = [node for node in objects if value.keys() <= node["properties"].keys()]
                # With several possible objects, the missing properties are not known.
                if len(matching) == 1:
                    changed |= self._fill_object(matching[0], value)
                    pending += [(matching[0]["properties"][name], child) for name, child in value.items()]
        return changed

    def _fill_object(self, node: Node, value: Node) -> bool:
        size, required = len(value), node.get("required")
        names = {name for name in required if isinstance(name, str)} if isinstance(required, list) else set()
        self._steps += len(names) + len(node["properties"])
        for name, child in node["properties"].items():
            if name in names and name not in value and any(map(_allows_null, self._expand_subschemas(child))):
                value[name] = None
        return len(value) > size

    def _expand_subschemas(self, schema: Any) -> list[Node]:
        """The schema, with all that its references and combinators lead to."""
        found: dict[int, Node] = {}
        pending = [schema]
        while pending and self._steps < _MAX_STEPS:
            self._steps += 1
            node = pending.pop()
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                pending += [each for key in COMBINATORS if isinstance(node.get(key), list) for each in node[key]]
                if isinstance(ref := node.get("$ref"), str):
                    pending.append(self._resolve_reference(ref))
        return list(found.values())

    def _resolve_reference(self, ref: str) -> Any:
        target: Any = self._root
        for step in ref.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        return target


def _allows_null(node: Node) -> bool:
    kind = node.get("type")
    return kind == "null" or (isinstance(kind, list) and "null" in kind)
