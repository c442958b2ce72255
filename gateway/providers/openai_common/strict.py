"""Which schemas OpenAI takes with `strict`. With any other it refuses the whole request."""

from hashlib import blake2b
from typing import Any

import msgspec

from gateway.core.lru import LRUCache

_REFUSED = frozenset(
    {"allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas", "patternProperties"}
    | {"propertyNames", "minProperties", "maxProperties", "unevaluatedProperties"}
    | {"uniqueItems", "contains", "unevaluatedItems"}
)

_verdicts: LRUCache[bytes, bool] = LRUCache(4096)  # By digest, so that the bound on entries is one on bytes too.


def can_be_strict(schema: bytes) -> bool:
    key = blake2b(schema, digest_size=16).digest()
    verdict = _verdicts.get(key)
    if verdict is None:
        verdict = _check(msgspec.json.decode(schema))
        _verdicts.put(key, verdict)
    return verdict


def _check(root: Any) -> bool:
    if root.get("type") != "object" or "anyOf" in root:
        return False
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if not (isinstance(node, dict) and _is_strict(node)):
            return False
        for name in ("properties", "$defs", "definitions", "anyOf"):
            inner = node.get(name, [])
            if not isinstance(inner, dict | list):
                return False
            waiting += inner.values() if isinstance(inner, dict) else inner
        if "items" in node:
            waiting.append(node["items"])
    return True


def _is_strict(node: dict[str, Any]) -> bool:
    if not _REFUSED.isdisjoint(node) or node.keys().isdisjoint(("type", "anyOf", "$ref", "enum", "const")):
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
