"""Small checks and look-ups on JSON whose form is not known in advance."""

from typing import Any


def field_at(value: object, *path: str) -> Any:
    """The value at this path of keys, or None if the path does not exist."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_within_depth(value: Any, limit: int) -> bool:
    """It uses no recursion, so it is safe for a value of any depth."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            return True
    return False
