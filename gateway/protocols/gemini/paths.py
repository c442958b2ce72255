"""Public paths of fields, for error messages."""

from typing import TypeVar

T = TypeVar("T")


def with_paths(items: list[T] | T, path: str) -> list[tuple[T, str]]:
    """Each item of a list with its path. Google also accepts a single object in place of a list."""
    if not isinstance(items, list):
        return [(items, path)]
    return [(item, f"{path}[{index}]") for index, item in enumerate(items)]
