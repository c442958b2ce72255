"""What a simulator is told to say, in no provider's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from .faults import Fault
from .wire import count_tokens, dumps

ESTIMATED = "estimated"


@dataclass(frozen=True)
class Call:
    """A function call. `arguments` is a dict, or a string to be sent as it is. A missing `id` is made up."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = field(default=None, compare=False)

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else dumps(self.arguments)


@dataclass(frozen=True)
class Source:
    """A page that a search found. `cites` is the passage of the reply that it backs: True for all, False for none."""

    url: str = "https://example.com/page"
    title: str = "Example"
    cites: str | bool = True


@dataclass(frozen=True)
class Search:
    """A hosted web search. `split_markers` spreads GigaChat's in-text citation markers over several frames."""

    query: str = "example"
    sources: Sequence[Source] = (Source(),)
    split_markers: bool = False


@dataclass(frozen=True)
class Code:
    """A hosted run of code."""

    source: str = "print(6 * 7)"
    output: str = "42\n"


class Usage(NamedTuple):
    input: int  # cached tokens included
    output: int  # reasoning included
    cached: int = 0
    reasoning: int = 0
    estimated: bool = False


class Passage(NamedTuple):
    """A stretch of a reply's text with one set of sources behind it, given as indexes."""

    pieces: list[str]
    sources: list[int]

    @property
    def text(self):
        return "".join(self.pieces)


@dataclass(frozen=True)
class Reply:
    """One turn of the model, sent in this order: reasoning, hosted steps, text, calls.

    text, reasoning   a string, or a list of pieces that are streamed one to a frame
    finish            None, "length", "content_filter", "refusal" or "malformed_call"; a simulator's `finishes` has all
    raw_finish        the provider's own word, in place of `finish`
    usage             (input, output[, cached[, reasoning]]) as in `Usage`; None reports none; estimated if left out
    search, code      hosted steps
    image             the bytes of a generated image
    delay, pace       seconds before the headers, and between frames
    cut_bytes         the body goes out in writes of this size
    """

    text: str | Sequence[str] = ""
    reasoning: str | Sequence[str] = ""
    calls: Sequence[Call] = ()
    finish: str | None = None
    raw_finish: str | None = None
    usage: tuple | str | None = ESTIMATED
    search: Search | None = None
    code: Code | None = None
    image: bytes | None = None
    delay: float = 0
    pace: float = 0
    cut_bytes: int | None = None
    fault: Fault | None = None

    @classmethod
    def of(cls, value):
        if isinstance(value, Fault):
            return cls("Hello", fault=value)
        return value if isinstance(value, Reply) else cls(value)

    @property
    def pieces(self):
        return _pieces(self.text)

    @property
    def thoughts(self):
        return _pieces(self.reasoning)

    @property
    def hosted(self):
        return [step for step in ("search", "code", "image") if getattr(self, step)]

    @property
    def is_cut(self):
        return self.fault is not None and self.fault.kind == "cut_call"

    @property
    def whole_calls(self):
        return self.calls[:-1] if self.is_cut else self.calls

    def passages(self):
        """The text, divided wherever a citation starts or ends."""
        text = "".join(self.pieces)
        sources = self.search.sources if self.search else ()
        spans = {index: _span(text, source.cites) for index, source in enumerate(sources) if source.cites}
        seams = list(accumulate(map(len, self.pieces)))
        edges = sorted({0, len(text), *(edge for span in spans.values() for edge in span)})
        for start, end in pairwise(edges):
            cuts = [start, *(seam for seam in seams if start < seam < end), end]
            cited = [index for index, (first, last) in spans.items() if first <= start and end <= last]
            yield Passage([text[a:b] for a, b in pairwise(cuts)], cited)

    def fitted(self, seen):
        """This reply as an answer to one request: its calls under the offered names, its usage in figures."""
        calls = [replace(call, name=seen.offered_name(call.name)) for call in self.calls]
        reply = replace(self, calls=calls, usage=self._usage(seen))
        return replace(reply, calls=with_last_cut(calls), finish="length") if self.is_cut else reply

    def _usage(self, seen):
        if self.usage != ESTIMATED:
            return Usage(*self.usage) if self.usage else None
        reasoning = count_tokens("".join(self.thoughts))
        said = count_tokens("".join([*self.pieces, *(call.name + call.json for call in self.calls)]))
        return Usage(seen.tokens, said + reasoning, 0, reasoning, estimated=True)


def with_last_cut(calls):
    return [*calls[:-1], *(replace(call, arguments=call.json[: len(call.json) // 2]) for call in calls[-1:])]


def _pieces(text):
    return [piece for piece in ([text] if isinstance(text, str) else text or ()) if piece]


def _span(text, cites):
    if cites is True:
        return 0, len(text)
    start = text.index(cites)
    return start, start + len(cites)
