"""What the readers of both APIs share."""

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
    """Some servers give no ids, and some count from 0 in every reply. A client needs each to be unique."""

    def __init__(self, past: frozenset[str]) -> None:
        self._past = past
        self._given: set[str] = set()

    def unique(self, call_id: str | None) -> str:
        if not call_id or call_id in self._past or call_id in self._given:
            call_id = new_id("call")
        self._given.add(call_id)
        return call_id
