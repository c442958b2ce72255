"""Adapts JSON Schemas for Gemini. It accepts any tool schema, but enforces only some keywords of an output schema."""

import msgspec
from msgspec import Raw

from gateway.core.subschemas import Node, add_removed_to_description, cached_by_schema, walk_subschemas

_ENFORCED_KEYWORDS = frozenset(
    {"$id", "$defs", "definitions", "$ref", "$anchor", "type", "format", "title", "description", "enum", "anyOf"}
    | {"items", "prefixItems", "minItems", "maxItems", "minimum", "maximum"}
    | {"properties", "additionalProperties", "required", "propertyOrdering"}
)
# These do not constrain the value.
_ANNOTATIONS = frozenset({"$schema", "$comment", "default", "examples", "deprecated", "readOnly", "writeOnly"})


def _adapt_tool_schema(root: Node) -> tuple[Raw, bool]:
    """Returns the adapted schema, and whether its meaning changed."""
    kind = root.get("type", "object")
    if kind != "object":
        add_removed_to_description(root, {"type": kind})
    return Raw(msgspec.json.encode(root | {"type": "object"})), kind != "object"


def _adapt_output_schema(root: Node) -> tuple[Raw, bool]:
    weakened = False
    for node in walk_subschemas(root):
        if isinstance(node.get("const"), str) and "enum" not in node:
            node["enum"] = [node.pop("const")]
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"], weakened = node.pop("oneOf"), True
        if removed := {
            key: node.pop(key) for key in list(node) if key not in _ENFORCED_KEYWORDS and key not in _ANNOTATIONS
        }:
            add_removed_to_description(node, removed)
            weakened = True
        # Next to `$ref`, Gemini allows only keys that start with `$`.
        if "$ref" in node and "anyOf" not in node and not all(key.startswith("$") for key in node):
            node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return Raw(msgspec.json.encode(root)), weakened


for_tool = cached_by_schema(_adapt_tool_schema)
for_output = cached_by_schema(_adapt_output_schema)
