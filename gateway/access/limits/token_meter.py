"""`TokenMeter`: the tokens that one request takes from a budget.

Where the provider reported no count, the budget is charged an estimate. It is never reported as usage.
"""

import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gateway.core.delta import ArgumentsDelta, Delta, RefusalDelta, TextDelta, ThoughtDelta, Usage
from gateway.core.embeddings import EmbeddingRequest
from gateway.core.plan import Plan, ReplyReader, UpstreamRequest
from gateway.core.turn import (
    CompactionSummary,
    HostedToolRun,
    Media,
    Part,
    Text,
    Thought,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
)
from gateway.pipeline.stages.token_estimates import BYTES_PER_TOKEN, TOKENS_PER_ATTACHMENT

RESERVED_OUTPUT_TOKENS = 1000  # Codex sends no output limit, and the limits of other agents are far above real use.


def estimate_tokens(turn: Turn, embedding: EmbeddingRequest | None) -> int:
    """What a request reserves in its key's budget while it runs."""
    if embedding:
        return _estimate_embedding_tokens(embedding)
    return _estimate_input_tokens(turn) + min(
        turn.options.max_output_tokens or RESERVED_OUTPUT_TOKENS, RESERVED_OUTPUT_TOKENS
    )


class TokenMeter:
    """One request may call a provider several times, as a compaction does. Each call is counted by itself."""

    def __init__(self) -> None:
        self.turn: Turn | None = None  # What the next call sends.
        self.embedded: EmbeddingRequest | None = None
        self._calls: list[_TokenCountingReader] = []

    def watch(self, plan: Plan) -> Plan:
        assert self.turn, "a turn is admitted before it is planned"
        self._calls.append(reader := _TokenCountingReader(plan.reader, self.turn))
        return replace(plan, reader=reader)

    def tokens(self, usage: Usage | None) -> int:
        """`usage` is what the request as a whole reported."""
        if self.embedded:
            return _total_tokens(usage) or _estimate_embedding_tokens(self.embedded)
        return max(_total_tokens(usage), sum(call.tokens() for call in self._calls))


class _TokenCountingReader:
    """A `ReplyReader` that passes everything on. It sees output that a postprocessor holds back or drops."""

    def __init__(self, reader: ReplyReader, turn: Turn) -> None:
        self._reader = reader
        self._turn = turn
        self._accepted = False
        self._output_bytes = 0
        self._usage: Usage | None = None

    @property
    def saw_end_marker(self) -> bool:
        return self._reader.saw_end_marker

    def begin(self, content_type: str) -> None:
        self._accepted = True
        self._reader.begin(content_type)

    def feed(self, chunk: bytes) -> list[Delta]:
        return self._count_and_pass_on(self._reader.feed(chunk))

    def end(self, *, abandoned: bool = False) -> list[Delta]:
        return self._count_and_pass_on(self._reader.end(abandoned=abandoned))

    def continuation(self) -> UpstreamRequest | None:
        return self._reader.continuation()

    def tokens(self) -> int:
        if not self._accepted:
            return 0
        # Some servers that count nothing report zeros.
        return _total_tokens(self._usage) or _estimate_input_tokens(self._turn) + math.ceil(
            self._output_bytes / BYTES_PER_TOKEN
        )

    def _count_and_pass_on(self, deltas: list[Delta]) -> list[Delta]:
        for delta in deltas:
            match delta:
                case TextDelta(text) | RefusalDelta(text) | ThoughtDelta(text) | ArgumentsDelta(fragment=text):
                    self._output_bytes += _size_in_bytes(text)
                case Usage():
                    self._usage = delta
        return deltas


def _total_tokens(usage: Usage | None) -> int:
    return max(0, usage.input + usage.output) if usage else 0


def _estimate_embedding_tokens(request: EmbeddingRequest) -> int:
    return sum(_estimate_tokens_from_size([each]) if isinstance(each, str) else len(each) for each in request.inputs)


def _estimate_input_tokens(turn: Turn) -> int:
    parts = (part for message in turn.messages for part in message.parts)
    tools = (tool for tool in turn.tools if isinstance(tool, Tool))
    output_format = turn.options.output_format
    return _estimate_tokens_from_size(
        [
            *_iter_countable_content(parts),
            *_iter_countable_content(tools),
            output_format.schema if output_format else None,
        ]
    )


def _iter_countable_content(parts: Iterable[Part | Tool]) -> Iterator[str | bytes | Media | None]:
    for part in parts:
        match part:
            case Text(text=text) | Thought(text=text) | CompactionSummary(text=text) | HostedToolRun(as_text=text):
                yield text
            case ToolCall():
                yield from (part.name, part.arguments)
            case ToolResult():
                yield from _iter_countable_content([*part.content, *(part.discovered_tools or ())])
            case Tool():
                yield from (part.name, part.description, part.schema)
            case Media():
                yield part


def _estimate_tokens_from_size(contents: Iterable[str | bytes | Media | None]) -> int:
    sizes = (
        TOKENS_PER_ATTACHMENT * BYTES_PER_TOKEN if isinstance(each, Media) else _size_in_bytes(each)
        for each in contents
        if each
    )
    return math.ceil(sum(sizes) / BYTES_PER_TOKEN)


def _size_in_bytes(text: str | bytes) -> int:
    return len(text if isinstance(text, bytes) or text.isascii() else text.encode(errors="replace"))
