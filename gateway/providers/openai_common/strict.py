"""Checks whether OpenAI accepts a schema in strict mode. If it does not, it rejects the whole request."""

import threading
from hashlib import blake2b
from typing import Any

import msgspec

from gateway.core.lru import LRUCache

_UNSUPPORTED_KEYWORDS = frozenset(
    {"allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas", "patternProperties"}
    | {"propertyNames", "minProperties", "maxProperties", "unevaluatedProperties"}
    | {"uniqueItems", "contains", "unevaluatedItems"}
)

# The key is a digest, so that the limit on entries also limits memory.
_cache: LRUCache[bytes, bool] = LRUCache(4096)
_cache_lock = threading.Lock()  # A very large request is planned on a thread.


def can_be_strict(schema: bytes) -> bool:
    key = blake2b(schema, digest_size=16).digest()
    with _cache_lock:
        result = _cache.get(key)
    if result is None:
        result = _is_strict_schema(msgspec.json.decode(schema))
        with _cache_lock:
            _cache.put(key, result)
    return result


def _is_strict_schema(root: Any) -> bool:
    if root.get("type") != "object" or "anyOf" in root:
        return False
    pending = [root]
    while pending:
        node = pending.pop()
        if not (isinstance(node, dict) and _is_strict_node(node)):
            return False
        for name in ("properties", "$defs", "definitions", "anyOf"):
            children = node.get(name, [])
            if not isinstance(children, dict | list):
                return False
            pending += children.values() if isinstance(children, dict) else children
        if "items" in node:
            pending.append(node["items"])
    return True


def _is_strict_node(node: dict[str, Any]) -> bool:
    if not _UNSUPPORTED_KEYWORDS.isdisjoint(node) or node.keys().isdisjoint(("type", "anyOf", "$ref", "enum", "const")):
        return False
    types = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    if "array" in types and "items" not in node:
        return False
    if "object" not in types and "properties" not in node:
        return True
    properties, required = node.get("properties", {}), node.get("required", [])
    if not (isinstance(properties, dict) and isinstance(required, list)):
        return False
    return node.get("additionalProperties") is False and set(properties) == set(map(str, required))
