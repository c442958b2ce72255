from gateway.core.lru import LRUCache


def test_the_least_recently_used_entry_is_evicted():
    cache = LRUCache(2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.get("a")
    cache.put("c", 3)
    assert dict(cache) == {"a": 1, "c": 3}


def test_a_value_larger_than_the_cache_is_not_stored_and_evicts_no_other_key():
    cache = LRUCache(4, len)
    cache.put("a", "x")
    cache.put("b", "x")
    cache.put("b", "too long")
    assert dict(cache) == {"a": "x"}
