"""Runs a provider's reply through its reader, without a server, and collects the deltas for assertions."""

import json
import random
from dataclasses import dataclass

from gateway.core import delta as d
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Model, Profile, ProviderKind
from gateway.core.selection import HandlerKind, Selection
from gateway.providers import provider_for
from gateway.providers.errors import ErrorResponse
from tests.harness.samples import read_shared

SSE = "text/event-stream"


def reader_for(kind, body=None):
    selection = Selection(
        profile=Profile(id="p", kind=ProviderKind(kind), base_url="http://127.0.0.1"),
        model=Model(alias="m", upstream="m"),
        api_mode=None,
        handler=HandlerKind.NORMALIZED_BRIDGE,
        revision="",
        origin=b"mine",
        context_window=1,
        output_limit=None,
        reasoning_levels=(),
        capabilities={},
        traits={},
        typed_traits=provider_for(ProviderKind(kind)).traits(),
    )
    return provider_for(ProviderKind(kind)).create_reader(
        selection, UpstreamRequest("http://127.0.0.1", {"messages": [{}], **(body or {})})
    )


@dataclass
class Folded:
    deltas: list

    def of(self, kind):
        return [delta for delta in self.deltas if isinstance(delta, kind)]

    @property
    def text(self):
        return "".join(delta.text for delta in self.of(d.TextDelta))

    @property
    def thought(self):
        return "".join(delta.text for delta in self.of(d.ThoughtDelta))

    @property
    def calls(self):
        def arguments(index):
            return json.loads(
                "".join(each.fragment for each in self.of(d.ArgumentsDelta) if each.index == index) or "{}"
            )

        return [(call.name, arguments(call.index)) for call in self.of(d.CallStart)]

    @property
    def kept(self):
        return [json.loads(delta.state.payload) for delta in self.of(d.StateDelta)]

    @property
    def cited(self):
        return [(self.text[each.start : each.end], each.url) for each in self.of(d.Citation)]

    @property
    def usage(self):
        return next(iter(self.of(d.Usage)), None)

    @property
    def end(self):
        """The finish reason, or the failure's code."""
        [last] = self.of(d.Finish | d.Failure)
        assert last is self.deltas[-1]
        return last.reason if isinstance(last, d.Finish) else last.error.code


def fold(reader, body, content_type=SSE, seed=0):
    """Seed 0 gives the body whole, 1 byte by byte, and any other in chunks of random sizes."""
    chance, deltas, at = random.Random(seed), [], 0
    reader.begin(content_type)
    while at < len(body):
        size = {0: len(body), 1: 1}.get(seed) or chance.randint(1, 300)
        deltas += reader.feed(body[at : at + size])
        at += size
        if deltas and isinstance(deltas[-1], d.Failure):
            return Folded(deltas)
    return Folded(deltas + reader.end())


def events(*frames):
    return "".join(f"data: {json.dumps(frame, ensure_ascii=False)}\n\n" for frame in frames).encode()


def responses(kind, name):
    return [each["response"] for each in read_shared(f"recordings/{kind}/{name}.json")["exchanges"]]


def replayed(kind, response, seed=0):
    return fold(reader_for(kind), response["body"].encode(), response["content_type"], seed)


def frames_of(response):
    """The recorded frames, parsed without our reader."""
    if SSE in response["content_type"]:
        return [json.loads(line[5:]) for line in response["body"].split("\n") if line.startswith("data:")]
    whole = json.loads(response["body"])
    return whole if isinstance(whole, list) else [whole]


def recorded_error(kind, name):
    [response] = responses(kind, name)
    return provider_for(ProviderKind(kind)).map_error(ErrorResponse(response["status"], response["body"].encode()))
