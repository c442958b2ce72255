"""`TokenMeter`: the tokens that one request takes from a budget.

Where the provider reported no count, the budget is charged an estimate. Nothing else sees it: it is never usage.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator

from gateway.core.delta import Arguments, Delta, RefusalDelta, TextDelta, ThoughtDelta, Usage
from gateway.core.embeddings import Embed
from gateway.core.plan import Outbound, Plan, Reading
from gateway.core.turn import Call, HostedStep, Media, Part, Result, Summary, Text, Thought, Tool, Turn

BYTES_PER_TOKEN = 4  # Of UTF-8, so that a script which needs more tokens for a word is also charged more.
TOKENS_PER_ATTACHMENT = 1000  # A file's size says little about its tokens.


class TokenMeter:
    """One request may call a provider several times, as a compaction does. Each call is counted by itself."""

    def __init__(self) -> None:
        self.turn: Turn | None = None  # What the next call sends.
        self.embedded: Embed | None = None
        self._calls: list[_MeteredReader] = []

    def watch(self, plan: Plan) -> Plan:
        assert self.turn, "a turn is admitted before it is planned"
        self._calls.append(reader := _MeteredReader(plan.reader, self.turn))
        return dataclasses.replace(plan, reader=reader)

    def tokens(self, usage: Usage | None) -> int:
        """`usage` is what the request as a whole reported."""
        if self.embedded:
            return _total(usage) or sum(
                _tokens_in([each]) if isinstance(each, str) else len(each) for each in self.embedded.inputs
            )
        return max(_total(usage), sum(call.tokens() for call in self._calls))


class _MeteredReader:
    """A `Reading` that passes everything on. It sees output that a later stage holds back or drops."""

    def __init__(self, reader: Reading, turn: Turn) -> None:
        self._reader = reader
        self._turn = turn
        self._accepted = False
        self._output_bytes = 0
        self._usage: Usage | None = None

    @property
    def marked(self) -> bool:
        return self._reader.marked

    def begin(self, content_type: str) -> None:
        self._accepted = True
        self._reader.begin(content_type)

    def feed(self, chunk: bytes) -> list[Delta]:
        return self._count(self._reader.feed(chunk))

    def end(self) -> list[Delta]:
        return self._count(self._reader.end())

    def sequel(self) -> Outbound | None:
        return self._reader.sequel()

    def tokens(self) -> int:
        if not self._accepted:
            return 0
        # Some servers that count nothing report zeros.
        return _total(self._usage) or _input_tokens(self._turn) + math.ceil(self._output_bytes / BYTES_PER_TOKEN)

    def _count(self, deltas: list[Delta]) -> list[Delta]:
        for delta in deltas:
            match delta:
                case TextDelta(text) | RefusalDelta(text) | ThoughtDelta(text) | Arguments(fragment=text):
                    self._output_bytes += _size(text)
                case Usage():
                    self._usage = delta
        return deltas


def _total(usage: Usage | None) -> int:
    return max(0, usage.input + usage.output) if usage else 0


def _input_tokens(turn: Turn) -> int:
    parts = (part for message in turn.messages for part in message.parts)
    tools = (tool for tool in turn.tools if isinstance(tool, Tool))
    output_format = turn.options.output_format
    return _tokens_in([*_contents(parts), *_contents(tools), output_format.schema if output_format else None])


def _contents(parts: Iterable[Part | Tool]) -> Iterator[str | bytes | Media | None]:
    for part in parts:
        match part:
            case Text(text=text) | Thought(text=text) | Summary(text=text) | HostedStep(account=text):
                yield text
            case Call():
                yield from (part.name, part.arguments)
            case Result():
                yield from _contents([*part.content, *(part.found or ())])
            case Tool():
                yield from (part.name, part.description, part.schema)
            case Media():
                yield part


def _tokens_in(contents: Iterable[str | bytes | Media | None]) -> int:
    sizes = (
        TOKENS_PER_ATTACHMENT * BYTES_PER_TOKEN if isinstance(each, Media) else _size(each) for each in contents if each
    )
    return math.ceil(sum(sizes) / BYTES_PER_TOKEN)


def _size(text: str | bytes) -> int:
    return len(text if isinstance(text, bytes) or text.isascii() else text.encode(errors="replace"))
