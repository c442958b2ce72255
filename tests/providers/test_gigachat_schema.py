import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.providers.gigachat.schema import MAX_EXPANSION, reduce_schemas

pytestmark = [pytest.mark.clause("G4"), pytest.mark.pitfall(17)]

STRING = {"type": "string"}


def reduced(schema):
    text, weakened = next(reduce_schemas([json.dumps(schema).encode()]))
    return json.loads(text), weakened


def shape(**properties):
    return {"type": "object", "properties": properties}


def noted(kind, description, **keywords):
    return {"type": kind, **keywords, "description": description}


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ({"type": ["string", "null"], "description": "A city."}, noted("string", "A city. May be null.")),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, noted("integer", "May be null.")),
        ({"type": ["integer", "string"]}, noted("integer", "Type: integer or string.")),
        ({"enum": [1, 2]}, noted("integer", 'Must also satisfy: {"enum":[1,2]}')),
        (
            {"type": "string", "format": "uri", "minLength": 2},
            noted("string", 'Must also satisfy: {"format":"uri","minLength":2}'),
        ),
        ({}, noted("string", "Any JSON value.")),
        ({"type": "array"}, {"type": "array", "items": noted("string", "Any JSON value.")}),
        ({"type": "object", "additionalProperties": False}, noted("object", "No other keys.", properties={})),
        ({"anyOf": [STRING, {"type": "integer"}]}, noted("string", 'One of: [{"type":"string"},{"type":"integer"}]')),
        (
            {"$ref": "https://schemas.invalid/a"},
            noted("object", "Follows the schema https://schemas.invalid/a.", properties={}),
        ),
        ({"$ref": "#"}, noted("object", "Has the shape of the arguments, given above.", properties={})),
    ],
)
def test_removed_keywords_move_to_the_description(node, expected):
    assert reduced(shape(a=node)) == (shape(a=expected), True)


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ({"const": "x", "title": "Mode"}, noted("string", "Mode", enum=["x"])),
        ({"oneOf": [{"const": "x"}, {"const": "y"}]}, {"type": "string", "enum": ["x", "y"]}),
        ({"$ref": "#/$defs/a~1b", "description": "Mine."}, noted("string", "Mine.")),
        (
            {"allOf": [{**shape(x=STRING), "required": ["x"]}, shape(y=STRING)]},
            {**shape(x=STRING, y=STRING), "required": ["x"]},
        ),
        (shape(type=STRING, anyOf=STRING, title=STRING), shape(type=STRING, anyOf=STRING, title=STRING)),
    ],
)
def test_supported_keywords_are_kept(node, expected):
    assert reduced({**shape(a=node), "$schema": "x", "$defs": {"a/b": STRING}}) == (shape(a=expected), False)


def test_a_choice_of_objects_offers_all_their_keys():
    options = [{**shape(kind={"const": kind}, **{kind: STRING}), "required": ["kind", kind]} for kind in "ab"]
    schema, _ = reduced({"oneOf": options})
    assert schema["properties"] == {"kind": {"type": "string", "enum": ["a", "b"]}, "a": STRING, "b": STRING}
    assert schema["required"] == ["kind"]


@pytest.mark.parametrize("keyword", ["properties", "anyOf", "allOf"])
def test_a_reference_bomb_stays_small(keyword):
    def level(number):
        refs = [{"$ref": f"#/$defs/{number + 1}", "description": str(each)} for each in range(9)]
        return shape(**dict(zip("abcdefghi", refs, strict=True))) if keyword == "properties" else {keyword: refs}

    bomb = json.dumps({"$ref": "#/$defs/0", "$defs": {n: level(n) for n in range(40)}}).encode()
    text, _ = next(reduce_schemas([bomb]))
    assert len(text) < 4 * MAX_EXPANSION


KEYWORDS = [
    "type",
    "properties",
    "items",
    "required",
    "enum",
    "const",
    "anyOf",
    "oneOf",
    "allOf",
    "$ref",
    "description",
    "a",
]
WORDS = st.sampled_from(["object", "array", "string", "null", "a", "#", "#/properties/a", "#/anyOf/0"])
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers(0, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=4),
)


@given(st.dictionaries(st.sampled_from(KEYWORDS), VALUES))
def test_any_schema_comes_out_in_the_safe_subset(schema):
    def check(node):
        own = {"object": {"properties", "required"}, "array": {"items"}, "string": {"enum"}}
        assert node["type"] in (*own, "integer", "number", "boolean")
        assert set(node) <= {"type", "description", *own.get(node["type"], ())}
        assert all(isinstance(value, str) for value in node.get("enum", ()))
        if node["type"] == "object":
            assert set(node.get("required", ())) <= set(node["properties"])
            for child in node["properties"].values():
                check(child)
        elif node["type"] == "array":
            check(node["items"])

    root, _ = reduced(schema)
    assert root["type"] == "object"
    check(root)
