"""Types and helpers shared by the Chat Completions and Responses readers."""

from msgspec import Struct

from gateway.core.delta import Usage
from gateway.core.ids import new_id
from gateway.providers.token_counts import Count


class InputDetails(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None


class OutputDetails(Struct):
    reasoning_tokens: Count | None = None


def build_usage(
    input: int | None, output: int | None, total: int | None, inputs: InputDetails | None, outputs: OutputDetails | None
) -> Usage | None:
    if input is None or output is None:
        return None
    reasoning = outputs.reasoning_tokens if outputs else None
    # xAI and some other servers do not include the reasoning in the output count.
    if reasoning and (total == input + output + reasoning or (total is None and reasoning > output)):
        output += reasoning
    inputs = inputs or InputDetails()
    return Usage(input, output, inputs.cached_tokens, inputs.cache_write_tokens, reasoning)


class UrlCitation(Struct):
    url: str | None = None
    title: str | None = None
    start_index: int | None = None
    end_index: int | None = None


class UniqueCallIds:
    """Makes tool call ids unique, as clients require. Some servers send no ids, or restart from 0 in every reply."""

    def __init__(self, history_ids: frozenset[str]) -> None:
        self._history_ids = history_ids
        self._used_ids: set[str] = set()

    def make_unique(self, call_id: str | None) -> str:
        if not call_id or call_id in self._history_ids or call_id in self._used_ids:
            call_id = new_id("call")
        self._used_ids.add(call_id)
        return call_id
