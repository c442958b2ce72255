"""Adapts JSON Schemas for Anthropic.

An ordinary tool schema is restricted only at its root. Strict tools and output formats accept fewer keywords.
"""

import re
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec import Raw, Struct

from gateway.core.subschemas import (
    COMBINATORS,
    SUBSCHEMA_KEYWORDS,
    SUBSCHEMA_MAP_KEYWORDS,
    Node,
    add_removed_to_description,
    cached_by_schema,
    walk_subschemas,
)

_PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_DEFINITIONS = ("$defs", "definitions")
_ENFORCED_KEYWORDS = frozenset(
    {"type", "title", "description", "default", "enum", "const", "$ref", "anyOf", "allOf", *_DEFINITIONS}
    | {"properties", "required", "additionalProperties", "items"}
)
_ANNOTATIONS = frozenset({"$schema", "$id", "$comment", "encrypted"})  # These do not constrain the value.
_STANDARD_KEYWORDS = frozenset(
    {
        *_ENFORCED_KEYWORDS,
        *SUBSCHEMA_MAP_KEYWORDS,
        *SUBSCHEMA_KEYWORDS,
        "$schema",
        "$id",
        "$comment",
        "$anchor",
        "examples",
        "deprecated",
        "format",
    }
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern"}
    | {"minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties"}
    | {"dependentRequired", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"}
)
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")

# Limits on optional and union-typed properties, summed over all enforced schemas of one request.
MAX_OPTIONAL, MAX_UNIONS = 24, 16


class ReducedSchema(Struct, frozen=True):
    schema: Raw
    weakened: bool
    optional: int = 0
    unions: int = 0


def _reduce_tool_schema(root: Node) -> ReducedSchema:
    # Anthropic accepts only a plain object at the root. Merge the properties of the branches, and move the combinators
    # to the description.
    removed = {key: root.pop(key) for key in COMBINATORS if key in root}
    if isinstance(target := _resolve_ref(root, root), dict) and target is not root:
        del root["$ref"]
        root = target | root
        removed |= {key: root.pop(key) for key in COMBINATORS if key in root}
    merged: Node = {}
    targets = (
        _resolve_ref(branch, root) for branches in removed.values() if isinstance(branches, list) for branch in branches
    )
    for branch in {id(target): target for target in targets}.values():  # Branches may share a definition.
        for name, schema in _dict_or_empty(_dict_or_empty(branch).get("properties")).items():
            # If branches define a property differently, allow any value. The description has the details.
            merged[name] = schema if merged.get(name, schema) == schema else {}
    properties = merged | _dict_or_empty(root.get("properties"))
    if invalid_names := {name: properties.pop(name) for name in list(properties) if not _PROPERTY_NAME.fullmatch(name)}:
        removed["properties"] = invalid_names
        root.pop("additionalProperties", None)
        if isinstance(required := root.get("required"), list):
            removed["required"], root["required"] = (
                required,
                [name for name in required if str(name) not in invalid_names],
            )
    if root.get("type", "object") != "object":
        removed["type"] = root["type"]
    root |= {"type": "object", "properties": properties}
    if removed:
        add_removed_to_description(root, removed)
    return ReducedSchema(Raw(msgspec.json.encode(root)), bool(removed))


def _reduce_tool_schema_to_standard_keywords(root: Node) -> ReducedSchema:
    weakened = False
    for node in walk_subschemas(root):
        weakened |= _move_other_keywords_to_description(_STANDARD_KEYWORDS, node)
    reduced = _reduce_tool_schema(root)
    return ReducedSchema(reduced.schema, weakened or reduced.weakened)


def _reduce_to_enforceable(root: Node) -> ReducedSchema | None:
    """The schema in a form that Anthropic can enforce, or None if it is recursive or allows values of any shape."""
    weakened, optional, unions = False, 0, 0
    for node in walk_subschemas(root):
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"], weakened = node.pop("oneOf"), True
        if not node.keys() & {"type", "enum", "const", "$ref", "anyOf", "allOf"}:
            return None
        kind = node.get("type")
        if kind == "object" or (isinstance(kind, list) and "object" in kind):
            closed = node.get("additionalProperties", not node.get("properties")) is False
            if not closed or "patternProperties" in node:
                return None
            node["additionalProperties"] = False
            required = node.get("required")
            required_names = set(map(str, required)) if isinstance(required, list) else set()
            optional += len(_dict_or_empty(node.get("properties")).keys() - required_names)
        unions += "anyOf" in node or isinstance(kind, list)
        supported_format = {"format"} if node.get("format") in _FORMATS else set()
        weakened |= _move_other_keywords_to_description(
            _ENFORCED_KEYWORDS | supported_format | ({"minItems"} if node.get("minItems") in (0, 1) else set()), node
        )
    if optional > MAX_OPTIONAL or unions > MAX_UNIONS or not _has_only_acyclic_refs(root):
        return None
    return ReducedSchema(Raw(msgspec.json.encode(root)), weakened, optional, unions)


def _move_other_keywords_to_description(keywords: frozenset[str], node: Node) -> bool:
    popped = {key: node.pop(key) for key in list(node) if key not in keywords}
    if removed := {key: value for key, value in popped.items() if key not in _ANNOTATIONS}:
        add_removed_to_description(node, removed)
    return bool(removed)


def _has_only_acyclic_refs(root: Node) -> bool:
    """Whether every `$ref` points to a definition, and no definition refers back to itself."""

    def refs(schema: object) -> set[str]:
        return {str(node["$ref"]) for node in walk_subschemas(schema) if "$ref" in node}

    graph = {
        f"#/{key}/{name}": refs(each) for key in _DEFINITIONS for name, each in _dict_or_empty(root.get(key)).items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return False
    return refs(root) <= graph.keys()


def _resolve_ref(node: object, root: Node) -> object:
    """The definition that the node's `$ref` points to, or the node itself if there is none."""
    match str(_dict_or_empty(node).get("$ref")).split("/"):
        case ["#", key, name] if key in _DEFINITIONS:
            return _dict_or_empty(root.get(key)).get(name, node)
    return node


def _dict_or_empty(value: object) -> Node:
    return value if isinstance(value, dict) else {}


for_tool = cached_by_schema(_reduce_tool_schema)
for_tool_in_standard_keywords = cached_by_schema(_reduce_tool_schema_to_standard_keywords)
reduce_to_enforceable = cached_by_schema(_reduce_to_enforceable)
