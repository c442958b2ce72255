"""For code that adapts a JSON Schema: iteration over its nodes, and a cache for the result."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

Node = dict[str, Any]
T = TypeVar("T")

COMBINATORS = ("anyOf", "oneOf", "allOf")
SUBSCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
SUBSCHEMA_KEYWORDS = (
    *COMBINATORS,
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "not", "if", "then", "else"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_MAX_CACHED = 32 * 1024


def walk_subschemas(schema: object) -> Iterator[Node]:
    """Yields each node before its children, so children that the caller removes are not visited."""
    stack = [schema]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack += node
        elif isinstance(node, dict):
            yield node
            stack += (node[key] for key in SUBSCHEMA_KEYWORDS if key in node)
            stack += (list(node[key].values()) for key in SUBSCHEMA_MAP_KEYWORDS if isinstance(node.get(key), dict))


def add_removed_to_description(node: Node, removed: Node) -> None:
    """Adds removed keywords to the description, so that the model can still follow them."""
    description = node.get("description")
    note = f"Must also satisfy: {msgspec.json.encode(removed).decode()}"
    node["description"] = f"{description}\n{note}" if description and isinstance(description, str) else note


def cached_by_schema(work: Callable[[Node], T]) -> Callable[[bytes], T]:
    """Caches `work` by schema, because an agent sends the same tools on every turn. It may change its argument."""

    def uncached(schema: bytes) -> T:
        return work(msgspec.json.decode(schema))

    cached = functools.lru_cache(maxsize=1024)(uncached)
    return lambda schema: cached(schema) if len(schema) <= _MAX_CACHED else uncached(schema)
