"""Converts Gemini's two kinds of schema to JSON Schema.

`parameters` and `responseSchema` are a subset of OpenAPI. The fields whose names end in `JsonSchema` are JSON Schema,
but clients write upper-case types there too.
"""

import re
from typing import Any

from gateway.core.subschemas import Node, walk_subschemas
from gateway.protocols.strict import to_compact_json

_UPPER_CASE_TYPE = re.compile(rb'"type":(?:\[(?:"\w*",)*)?"[A-Z]')
_LIMITS = {
    f"{bound}_{what.lower()}": f"{bound}{what}"
    for bound in ("min", "max")
    for what in ("Items", "Length", "Properties")
}
_KEYWORDS = {
    **_LIMITS,
    "any_of": "anyOf",
    "additional_properties": "additionalProperties",
    "property_ordering": "propertyOrdering",
    "defs": "$defs",
    "ref": "$ref",
}
_INTEGER = re.compile(r"-?[0-9]{1,19}")


def normalize_json_schema(schema: Node, path: str) -> bytes:
    encoded = to_compact_json(schema, path)
    if not _UPPER_CASE_TYPE.search(encoded):
        return encoded
    for node in walk_subschemas(schema):
        _lowercase_type(node)
    return to_compact_json(schema, path)


def openapi_to_json_schema(schema: Node, path: str) -> bytes:
    to_compact_json(schema, path)  # Refuses a schema that is nested too deeply.
    for node in walk_subschemas(schema):
        for key in [key for key in node if key in _KEYWORDS]:
            node[_KEYWORDS[key]] = node.pop(key)
        for key in [key for key, value in node.items() if value is None and key not in ("default", "const")]:
            del node[key]
        _lowercase_type(node)
        _convert_openapi_values(node)
        _apply_property_ordering(node)
        if node.pop("nullable", False) is True:
            _allow_null(node)
    return to_compact_json(schema, path)


def _lowercase_type(node: Node) -> None:
    match node.get("type"):
        case "TYPE_UNSPECIFIED":
            del node["type"]
        case str(name):
            node["type"] = name.lower()
        case list(names):
            node["type"] = [name.lower() if isinstance(name, str) else name for name in names]


def _convert_openapi_values(node: Node) -> None:
    # Google's JSON has 64-bit integers, and all members of an enum, as strings.
    for key in _LIMITS.values():
        if key in node:
            node[key] = _parse_if_integer_string(node[key])
    if node.get("type") in ("integer", "number") and isinstance(node.get("enum"), list):
        node["enum"] = [_parse_if_integer_string(member) for member in node["enum"]]
    if node.get("format") == "enum":
        del node["format"]
    if "example" in node:
        node["examples"] = [node.pop("example")]
    if isinstance(reference := node.get("$ref"), str) and reference.startswith("#/defs/"):
        node["$ref"] = "#/$defs/" + reference.removeprefix("#/defs/")


def _parse_if_integer_string(value: Any) -> Any:
    return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else value


def _apply_property_ordering(node: Node) -> None:
    """Other providers write the properties in the order of the schema."""
    order, properties = node.pop("propertyOrdering", None), node.get("properties")
    if isinstance(order, list) and isinstance(properties, dict):
        first = {name: properties[name] for name in order if isinstance(name, str) and name in properties}
        node["properties"] = first | properties


def _allow_null(node: Node) -> None:
    if isinstance(node.get("type"), str) and node["type"] != "null":
        node["type"] = [node["type"], "null"]
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"].append(None)
    if isinstance(node.get("anyOf"), list):
        node["anyOf"].append({"type": "null"})
    elif "$ref" in node:
        node["anyOf"] = [{"$ref": node.pop("$ref")}, {"type": "null"}]
