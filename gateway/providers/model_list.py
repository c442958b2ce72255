"""Reads a model list in OpenAI's format, with the fields that other vendors add to it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from gateway.core.json_values import field_at
from gateway.core.profile import Feature, ModelInfo, Support
from gateway.providers.reader import parse_reply

ModelList = dict[str, ModelInfo]  # By the provider's name for each model.

# In the order of preference: a window that is in use comes before a model's maximum.
_WINDOW_FIELDS = ("max_model_len", "max_input_tokens", "context_length", "context_window", "max_context_length")
_OTHER_TYPES = frozenset({"aicheck", "filter", "image", "audio", "video", "transcribe", "moderation", "rerank"})


class _ModelListBody(Struct):
    data: list[dict[str, Any]]


def parse_model_entries(body: bytes) -> dict[str, dict[str, Any]]:
    """The entries of chat and embedding models, by name. Together sends a bare array."""
    is_bare = body.lstrip()[:1] == b"["
    entries = parse_reply(body, list[dict[str, Any]]) if is_bare else parse_reply(body, _ModelListBody).data
    return {
        entry["id"]: entry
        for entry in entries
        if isinstance(entry.get("id"), str) and entry["id"] and str(entry.get("type")) not in _OTHER_TYPES
    }


def context_window_of(entry: Mapping[str, Any]) -> int | None:
    return next(filter(None, (positive_int_at(entry, name) for name in _WINDOW_FIELDS)), None)


def positive_int_at(value: object, *path: str) -> int | None:
    count = field_at(value, *path)
    return count if type(count) is int and count > 0 else None


def support_from_flags(flags: Mapping[Feature, object]) -> dict[Feature, Support]:
    """Only the features for which the server gave true or false."""
    return {
        feature: Support.SUPPORTED if flag else Support.UNSUPPORTED
        for feature, flag in flags.items()
        if isinstance(flag, bool)
    }


def contains_or_unknown(items: object, item: str) -> bool | None:
    return item in items if isinstance(items, list) else None
