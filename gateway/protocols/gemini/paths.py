"""Public paths of fields, for error messages."""

from collections.abc import Iterator
from typing import TypeVar

T = TypeVar("T")


def with_paths(items: list[T] | T, path: str) -> Iterator[tuple[T, str]]:
    """Each item of a list with its path. Google also accepts a single object in place of a list."""
    if isinstance(items, list):
        for index, item in enumerate(items):
            yield item, f"{path}[{index}]"
    else:
        yield items, path
