"""JSON Schemas for Gemini. It takes a tool's as it is, and enforces only some keywords of an answer's."""

import msgspec
from msgspec import Raw

from gateway.providers.normalize.subschemas import Node, cached_by_schema, describe_removed, nodes

_ENFORCED = frozenset(
    {"$id", "$defs", "definitions", "$ref", "$anchor", "type", "format", "title", "description", "enum", "anyOf"}
    | {"items", "prefixItems", "minItems", "maxItems", "minimum", "maximum"}
    | {"properties", "additionalProperties", "required", "propertyOrdering"}
)
# These ask nothing of the value.
_SILENT = frozenset({"$schema", "$comment", "default", "examples", "deprecated", "readOnly", "writeOnly"})


def _for_tool(root: Node) -> tuple[Raw, bool]:
    """The schema, and whether it differs in meaning from the given one."""
    kind = root.get("type", "object")
    if kind != "object":
        describe_removed(root, {"type": kind})
    return Raw(msgspec.json.encode(root | {"type": "object"})), kind != "object"


def _for_output(root: Node) -> tuple[Raw, bool]:
    weakened = False
    for node in nodes(root):
        if isinstance(node.get("const"), str) and "enum" not in node:
            node["enum"] = [node.pop("const")]
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"], weakened = node.pop("oneOf"), True
        if told := {key: node.pop(key) for key in list(node) if key not in _ENFORCED and key not in _SILENT}:
            describe_removed(node, told)
            weakened = True
        # A `$ref` takes no ordinary siblings.
        if "$ref" in node and "anyOf" not in node and not all(key.startswith("$") for key in node):
            node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return Raw(msgspec.json.encode(root)), weakened


for_tool = cached_by_schema(_for_tool)
for_output = cached_by_schema(_for_output)
