"""A cache of limited size that evicts the least recently used entries."""

from typing import TypeVar

import cachetools

K = TypeVar("K")
V = TypeVar("V")


class LRUCache(cachetools.LRUCache[K, V]):
    """`LRUCache(maxsize, getsizeof)`. Without `getsizeof`, each value has size 1."""

    def put(self, key: K, value: V) -> None:
        """Store the value, unless it is larger than the whole cache. cachetools would raise in that case."""
        if self.getsizeof(value) <= self.maxsize:
            self[key] = value
        else:
            self.discard(key)

    def discard(self, key: K) -> None:
        self.pop(key, None)
