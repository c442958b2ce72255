"""Chat Completions nests some objects that Responses keeps flat, and clients mix the two. These convert parsed JSON.

Each function changes a value in place, and leaves anything unexpected for the strict decoder to refuse.
"""

from typing import Any

_FIELDS_BY_TYPE = {
    "function": ("name", "description", "parameters", "strict"),
    "custom": ("name", "description", "format"),
    "grammar": ("syntax", "definition"),
    "json_schema": ("name", "description", "schema", "strict"),
    "allowed_tools": ("mode", "tools"),
}


def nest_fields_as_in_chat(body: Any) -> None:
    if isinstance(body, dict):
        for name in ("tools", "tool_choice", "response_format"):
            _nest_fields_under_type(body.get(name))


def flatten_fields_as_in_responses(body: Any) -> None:
    if isinstance(body, dict):
        text = body.get("text")
        for value in (body.get("tools"), body.get("tool_choice"), isinstance(text, dict) and text.get("format")):
            _flatten_fields_under_type(value)


def _nest_fields_under_type(value: Any, depth: int = 3) -> None:
    """`{"type": "custom", "name": "x"}` becomes `{"type": "custom", "custom": {"name": "x"}}`."""
    for each, kind in _find_convertible_objects(value, depth):
        if each.get(kind) is None and (flat := [name for name in _FIELDS_BY_TYPE[kind] if name in each]):
            each[kind] = {name: each.pop(name) for name in flat}
        if isinstance(inner := each.get(kind), dict):
            _nest_fields_under_type(inner.get("format") or inner.get("tools"), depth - 1)


def _flatten_fields_under_type(value: Any, depth: int = 3) -> None:
    for each, kind in _find_convertible_objects(value, depth):
        inner = each.get(kind)
        # If the two levels disagree, the nested object stays, and is refused as an unknown field.
        if isinstance(inner, dict) and all(each.get(name) in (None, item) for name, item in inner.items()):
            each.update(each.pop(kind))
        _flatten_fields_under_type(each.get("format") or each.get("tools"), depth - 1)


def _find_convertible_objects(value: Any, depth: int) -> list[tuple[dict[str, Any], str]]:
    candidates = () if depth == 0 else value if isinstance(value, list) else (value,)
    return [
        (each, kind)
        for each in candidates
        if isinstance(each, dict) and isinstance(kind := each.get("type"), str) and kind in _FIELDS_BY_TYPE
    ]
