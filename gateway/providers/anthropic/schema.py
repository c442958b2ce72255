"""JSON Schemas for Anthropic: a tool's, which may be nearly anything below its root, and those that it enforces."""

import re
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec import Raw, Struct

from gateway.providers.normalize.subschemas import (
    COMBINATORS,
    SUBSCHEMA_KEYWORDS,
    SUBSCHEMA_MAP_KEYWORDS,
    Node,
    cached_by_schema,
    describe_removed,
    nodes,
)

_PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_DEFINITIONS = ("$defs", "definitions")
_ENFORCED = frozenset(
    {"type", "title", "description", "default", "enum", "const", "$ref", "anyOf", "allOf", *_DEFINITIONS}
    | {"properties", "required", "additionalProperties", "items"}
)
_SILENT = frozenset({"$schema", "$id", "$comment", "encrypted"})  # These say nothing about the value.
_STANDARD = frozenset(
    {
        *_ENFORCED,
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

# For all the enforced schemas of one request together.
MAX_OPTIONAL, MAX_UNIONS = 24, 16


class ReducedSchema(Struct, frozen=True):
    schema: Raw
    weakened: bool
    optional: int = 0
    unions: int = 0


def _for_tool(root: Node) -> ReducedSchema:
    # At the root Anthropic takes only a plain object. The branches' properties are pooled, and their logic is told.
    told = {key: root.pop(key) for key in COMBINATORS if key in root}
    if isinstance(target := _target(root, root), dict) and target is not root:
        del root["$ref"]
        root = target | root
        told |= {key: root.pop(key) for key in COMBINATORS if key in root}
    pooled: Node = {}
    targets = (_target(branch, root) for branches in told.values() if isinstance(branches, list) for branch in branches)
    for branch in {id(target): target for target in targets}.values():  # Many branches may name one definition.
        for name, schema in _mapping(_mapping(branch).get("properties")).items():
            # Where branches differ on a property, only the description can say what it takes.
            pooled[name] = schema if pooled.get(name, schema) == schema else {}
    properties = pooled | _mapping(root.get("properties"))
    if illegal := {name: properties.pop(name) for name in list(properties) if not _PROPERTY_NAME.fullmatch(name)}:
        told["properties"] = illegal
        root.pop("additionalProperties", None)
        if isinstance(required := root.get("required"), list):
            told["required"], root["required"] = required, [name for name in required if str(name) not in illegal]
    if root.get("type", "object") != "object":
        told["type"] = root["type"]
    root |= {"type": "object", "properties": properties}
    if told:
        describe_removed(root, told)
    return ReducedSchema(Raw(msgspec.json.encode(root)), bool(told))


def _for_tool_in_standard_keywords(root: Node) -> ReducedSchema:
    weakened = False
    for node in nodes(root):
        weakened |= _keep_only(_STANDARD, node)
    lowered = _for_tool(root)
    return ReducedSchema(lowered.schema, weakened or lowered.weakened)


def _enforceable(root: Node) -> ReducedSchema | None:
    """None if it has no form that Anthropic can enforce: it is recursive, or leaves a value's shape open."""
    weakened, optional, unions = False, 0, 0
    for node in nodes(root):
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
            listed = set(map(str, required)) if isinstance(required, list) else set()
            optional += len(_mapping(node.get("properties")).keys() - listed)
        unions += "anyOf" in node or isinstance(kind, list)
        also = {"format"} if node.get("format") in _FORMATS else set()
        weakened |= _keep_only(_ENFORCED | also | ({"minItems"} if node.get("minItems") in (0, 1) else set()), node)
    if optional > MAX_OPTIONAL or unions > MAX_UNIONS or not _is_finite(root):
        return None
    return ReducedSchema(Raw(msgspec.json.encode(root)), weakened, optional, unions)


def _keep_only(keywords: frozenset[str], node: Node) -> bool:
    removed = {key: node.pop(key) for key in list(node) if key not in keywords}
    if told := {key: value for key, value in removed.items() if key not in _SILENT}:
        describe_removed(node, told)
    return bool(told)


def _is_finite(root: Node) -> bool:
    """Every `$ref` names a definition, and none leads back to itself."""

    def refs(schema: object) -> set[str]:
        return {str(node["$ref"]) for node in nodes(schema) if "$ref" in node}

    graph = {f"#/{key}/{name}": refs(each) for key in _DEFINITIONS for name, each in _mapping(root.get(key)).items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return False
    return refs(root) <= graph.keys()


def _target(node: object, root: Node) -> object:
    """The definition that the node refers to, or else the node."""
    match str(_mapping(node).get("$ref")).split("/"):
        case ["#", key, name] if key in _DEFINITIONS:
            return _mapping(root.get(key)).get(name, node)
    return node


def _mapping(value: object) -> Node:
    return value if isinstance(value, dict) else {}


for_tool = cached_by_schema(_for_tool)
for_tool_in_standard_keywords = cached_by_schema(_for_tool_in_standard_keywords)
enforceable = cached_by_schema(_enforceable)
