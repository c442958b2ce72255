"""A cache that cannot grow past its bound."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class LRUCache(Generic[K, V]):
    """Keeps the entries that were used last, up to a total weight. By default each weighs 1."""

    def __init__(self, size: int, weigh: Callable[[V], int] = lambda value: 1) -> None:
        self._room = size
        self._weigh = weigh
        self._entries: OrderedDict[K, V] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: K) -> V | None:
        value = self._entries.get(key)
        if value is not None:
            self._entries.move_to_end(key)
        return value

    def put(self, key: K, value: V) -> None:
        self.discard(key)
        self._entries[key] = value
        self._room -= self._weigh(value)
        while self._room < 0:
            self.discard(next(iter(self._entries)))

    def discard(self, key: K) -> None:
        if key in self._entries:
            self._room += self._weigh(self._entries.pop(key))
