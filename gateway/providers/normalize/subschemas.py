"""For providers that take JSON Schema nearly as it is: a walk over its nodes, and a cache for the result."""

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


def nodes(schema: object) -> Iterator[Node]:
    """Each node before those within it, so that what the caller removes from one is not visited."""
    stack = [schema]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack += node
        elif isinstance(node, dict):
            yield node
            stack += (node[key] for key in SUBSCHEMA_KEYWORDS if key in node)
            stack += (list(node[key].values()) for key in SUBSCHEMA_MAP_KEYWORDS if isinstance(node.get(key), dict))


def describe_removed(node: Node, removed: Node) -> None:
    """The model can still obey what a provider will not enforce, if it reads it in the description."""
    said = node.get("description")
    note = f"Must also satisfy: {msgspec.json.encode(removed).decode()}"
    node["description"] = f"{said}\n{note}" if said and isinstance(said, str) else note


def cached_by_schema(work: Callable[[Node], T]) -> Callable[[bytes], T]:
    """`work` gets a copy of its own, once for each schema: an agent sends the same tools on every turn."""

    def fresh(schema: bytes) -> T:
        return work(msgspec.json.decode(schema))

    cached = functools.lru_cache(maxsize=1024)(fresh)
    return lambda schema: cached(schema) if len(schema) <= _MAX_CACHED else fresh(schema)
