"""Walking a JSON Schema, and making the least value that satisfies one."""

import math

COMBINATORS = ("anyOf", "oneOf", "allOf")

_FORMATS = {
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "email": "a@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def walk(schema, path=()):
    """Every subschema with its path, parents first."""
    if not isinstance(schema, dict):
        return
    yield path, schema
    for keyword in ("properties", "$defs", "definitions"):
        if isinstance(schema.get(keyword), dict):
            for name, child in schema[keyword].items():
                yield from walk(child, (*path, keyword, name))
    for keyword in (*COMBINATORS, "prefixItems"):
        if isinstance(schema.get(keyword), list):
            for index, child in enumerate(schema[keyword]):
                yield from walk(child, (*path, keyword, index))
    for keyword in ("items", "additionalProperties"):
        yield from walk(schema.get(keyword), (*path, keyword))


def resolve(reference, root):
    node = root
    for step in str(reference).split("/")[1:]:
        node = node.get(step) if isinstance(node, dict) else None
    return node


def least(schema, root=None, depth=0):
    """Honours types, required properties, enums and lower bounds, but not patterns."""
    if not isinstance(schema, dict) or depth > 20:
        return None
    root = root or schema

    def of(child):
        return least(child, root, depth + 1)

    match schema:
        case {"$ref": reference}:
            return of(resolve(reference, root))
        case {"const": value} | {"enum": [value, *_]}:
            return value
        case {"anyOf": [*options]} | {"oneOf": [*options]} if options:
            return None if {"type": "null"} in options else of(options[0])
        case {"allOf": [*parts]} if parts:
            values = [of(part) for part in parts]
            objects = [value for value in values if isinstance(value, dict)]
            return {name: field for value in objects for name, field in value.items()} if objects else values[0]
        case {"type": [*types]} if types:
            return None if "null" in types else of(schema | {"type": types[0]})

    match str(schema.get("type", "object")).lower():
        case "object":
            return {name: of((schema.get("properties") or {}).get(name)) for name in schema.get("required") or ()}
        case "array":
            return [of(schema.get("items"))] * int(schema.get("minItems", 0))
        case "string":
            return _FORMATS.get(schema.get("format"), "x" * max(1, int(schema.get("minLength", 1))))
        case "integer" | "number":
            above = math.floor(schema["exclusiveMinimum"]) + 1 if "exclusiveMinimum" in schema else 0
            return min(schema.get("minimum", above), schema.get("maximum", math.inf))
        case "boolean":
            return False
    return None
