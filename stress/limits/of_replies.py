"""The limits on what a provider may send, and on the state that comes back in its name."""

import itertools
import json
import re
import zlib
from collections import deque
from unittest import mock

from gateway.core.envelope import ProviderState, encode_call_id, encode_state
from gateway.providers import reader
from gateway.providers.sse import MAX_FRAME
from stress.passage import MAIN_WAYS, Passage, way_named
from stress.site import MB, serving
from tests.harness import samples as s
from tests.harness.offline import cut
from tests.simulators import Call, Fault, Reply, Search

_ASKED = {"input": [s.said("user", "Hi")], "tools": [s.WEATHER], "reasoning": {"effort": "high", "summary": "auto"}}
_CHAT = way_named("openai-chat")


def _last_event(way, chunks, content_type="text/event-stream", selection=None, **asked):
    passage = Passage(selection or way.selection, "responses", json.dumps(_ASKED | asked).encode())
    (last,) = deque(passage.stream(chunks, content_type), maxlen=1)
    return last[last.rindex(b"event: ") :]


def _ended(last, why):
    assert last.startswith(b"event: response.failed") and why in last, last[-300:]


def long_frame(quick):
    for way in MAIN_WAYS:
        for content_type in ("text/event-stream", "application/json"):
            _ended(_last_event(way, itertools.repeat(b"x" * MB), content_type), b"longer than")
    frames = _CHAT.frames(Reply("x" * (MB if quick else MAX_FRAME - 1024)), _ASKED)
    assert _last_event(_CHAT, cut(b"".join(frames), 65536)).startswith(b"event: response.completed")


def endless_stream(quick):
    """Of small frames. It is tried at the real limit on one route, since that takes a while."""
    for way in MAIN_WAYS:
        frames = way.frames(Reply(["Hi", "word " * 20, "."]), _ASKED)
        at = next(number for number, frame in enumerate(frames) if b"word" in frame)
        burst = frames[at] * 200
        limit = reader.MAX_STREAM if way is _CHAT and not quick else 2 * MB
        with mock.patch.object(reader, "MAX_STREAM", limit):
            _ended(_last_event(way, itertools.chain(frames[:at], itertools.repeat(burst))), b"longer than")
            under = [*frames[:at], *[burst] * (limit // len(burst) - 2), *frames[at:]]
            assert _last_event(way, under).startswith(b"event: response.completed")


def endless_parts(quick):
    """Thought and text by turns, and calls without end. The real limit is tried on one route, as above."""
    pair = b"".join(b'data: {"choices":[{"delta":{"%b":"a"}}]}\n\n' % key for key in (b"reasoning", b"content"))
    for way in MAIN_WAYS[1:]:
        limit = reader.MAX_PARTS if way is _CHAT and not quick else 1000
        under, over = (way.frames(Reply(calls=[Call("weather")] * n), _ASKED) for n in (limit // 2 - 9, 2 * limit))
        with mock.patch.object(reader, "MAX_PARTS", limit):
            assert _last_event(way, under).startswith(b"event: response.completed")
            _ended(_last_event(way, over), b"parts")
            if way is _CHAT:
                _ended(_last_event(way, itertools.repeat(pair * 100)), b"parts")


def deep_arguments(quick):
    """Around Python's own limit, where one step may take what the next cannot."""
    for way in MAIN_WAYS:
        frames = b"".join(way.frames(Reply(calls=[Call("weather", {"@": 0})]), _ASKED))
        for depth in (*range(900, 1001, 7 if quick else 1), 100_000):
            deep = re.sub(rb'(@\\?":) ?0', rb"\1" + b"[" * depth + b"]" * depth, frames)
            assert deep != frames
            for selection in (way.selection, way.checking):
                assert b'"internal_error"' not in _last_event(way, [deep], selection=selection)


def packed_state(quick):
    """A compression bomb under a right origin and checksum: a gigabyte of it, in each place that unpacks."""
    packer = zlib.compressobj()
    bomb = b"".join([*(packer.compress(b" " * MB) for _ in range(64 if quick else 1024)), packer.flush()])
    calls = [{"id": encode_call_id(ProviderState(b"chat", bomb)), "function": {"name": "weather"}}]
    for way in MAIN_WAYS:
        thought = {"type": "reasoning", "encrypted_content": encode_state(ProviderState(way.selection.origin, bomb))}
        for protocol, body in (
            ("responses", {"input": [s.user("Hi"), thought, s.said("assistant", "So")]}),
            ("chat", {"messages": [s.said("user", "Hi"), {"role": "assistant", "tool_calls": calls}]}),
        ):
            assert len(Passage(way.selection, protocol, json.dumps(body).encode()).sent) < 4 * len(bomb)


def slow_checks(quick):
    """Schemas that would take a validator for ever."""
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {}}
    frames = _CHAT.frames(Reply(calls=[Call("weather", {"city": "a" * 5000 + "!"})]), _ASKED)
    for schema in ({"$ref": "#/$defs/d0", "$defs": doubling}, {"properties": {"city": {"pattern": "^(a+)+$"}}}):
        tools = [s.WEATHER | {"parameters": schema}]
        _ended(_last_event(_CHAT, frames, selection=_CHAT.checking, tools=tools), b"check schema")


def rounds(quick):
    """A provider that pauses, or overflows, as often as it may and then for ever."""
    paused = Reply(search=Search(), finish="pause", usage=(1, 1))
    history = [s.said(role, "word " * 20) for _ in range(200) for role in ("assistant", "user")][1:]
    with serving() as site:
        for route, setback, asked, end in (
            ("anthropic", paused, {"tools": [{"type": "web_search"}]}, "max_output_tokens"),
            ("openai-chat", Fault.overflow(), {"input": history, "truncation": "auto"}, "context_length_exceeded"),
        ):
            sim = site.sims[route]
            sim.script(*[setback] * 8, "Hi")
            assert site.ask(model=route, **asked).status == "completed"
            sim.script(*[setback] * 1000)
            assert end in site.ask(model=route, **asked).http.text
            assert len(sim.requests) == 2 * 9


TRIALS = (long_frame, endless_stream, endless_parts, deep_arguments, packed_state, slow_checks, rounds)
