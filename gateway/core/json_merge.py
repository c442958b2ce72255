"""Merges JSON objects, as `extra_body` needs."""

from collections.abc import Mapping
from typing import Any


def deep_merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Objects are merged at every depth. Any other value in `overrides` replaces the one in `base`."""
    result = dict(base)
    for name, value in overrides.items():
        old = result.get(name)
        result[name] = deep_merge(old, value) if isinstance(old, Mapping) and isinstance(value, Mapping) else value
    return result
