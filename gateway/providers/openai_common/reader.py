"""Types and helpers shared by the Chat Completions and Responses readers."""

from typing import Annotated

from msgspec import Meta, Struct

from gateway.core.ids import new_id

DONE = b"[DONE]"

Count = Annotated[int, Meta(ge=0, le=2**53)]


class InputDetails(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None


class OutputDetails(Struct):
    reasoning_tokens: Count | None = None


class UrlCitation(Struct):
    url: str | None = None
    title: str | None = None
    start_index: int | None = None
    end_index: int | None = None


class CallIds:
    """Makes tool call ids unique, as clients require. Some servers send no ids, or restart from 0 in every reply."""

    def __init__(self, history_ids: frozenset[str]) -> None:
        self._history_ids = history_ids
        self._used_ids: set[str] = set()

    def unique(self, call_id: str | None) -> str:
        if not call_id or call_id in self._history_ids or call_id in self._used_ids:
            call_id = new_id("call")
        self._used_ids.add(call_id)
        return call_id
