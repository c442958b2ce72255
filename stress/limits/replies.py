"""The limits on what a provider may send, and on the provider state that a client sends back."""

import itertools
import json
import re
import zlib
from collections import deque
from unittest import mock

from gateway.core.envelope import ProviderState, encode_state, encode_state_as_call_id
from gateway.providers import reader
from gateway.providers.sse import MAX_FRAME
from stress.offline import MAIN_ROUTES, OfflineRequest, route_named
from stress.site import MB, serving
from stress.translate import in_each_protocol, request_for
from tests.harness import gemini
from tests.harness import samples as s
from tests.harness.offline import cut
from tests.simulators import Call, Fault, Reply, Search

_BODY = {"input": [s.said("user", "Hi")], "tools": [s.WEATHER], "reasoning": {"effort": "high", "summary": "auto"}}
_CHAT = route_named("openai-chat")


def _last_event(route, chunks, content_type="text/event-stream", selection=None, **fields):
    request = OfflineRequest(selection or route.selection, "responses", json.dumps(_BODY | fields).encode())
    (last,) = deque(request.stream(chunks, content_type), maxlen=1)
    return last[last.rindex(b"event: ") :]


def _assert_failed(last, why):
    assert last.startswith(b"event: response.failed") and why in last, last[-300:]


def long_frame(quick):
    for route in MAIN_ROUTES:
        for content_type, start in (("text/event-stream", b'data: {"'), ("application/json", b'{"')):
            endless = itertools.chain([start], itertools.repeat(b"x" * MB))
            _assert_failed(_last_event(route, endless, content_type), b"longer than")
    frames = _CHAT.frames(Reply("x" * (MB if quick else MAX_FRAME - 1024)), _BODY)
    assert _last_event(_CHAT, cut(b"".join(frames), 65536)).startswith(b"event: response.completed")


def endless_stream(quick):
    """An endless stream of small frames. Only one route uses the real limit, because that is slow."""
    for route in MAIN_ROUTES:
        frames = route.frames(Reply(["Hi", "word " * 20, "."]), _BODY)
        at = next(number for number, frame in enumerate(frames) if b"word" in frame)
        burst = frames[at] * 200
        limit = reader.MAX_STREAM if route is _CHAT and not quick else 2 * MB
        with mock.patch.object(reader, "MAX_STREAM", limit):
            _assert_failed(_last_event(route, itertools.chain(frames[:at], itertools.repeat(burst))), b"longer than")
            under = [*frames[:at], *[burst] * (limit // len(burst) - 2), *frames[at:]]
            assert _last_event(route, under).startswith(b"event: response.completed")


def endless_parts(quick):
    """Alternating reasoning and text, and endless tool calls. Only one route uses the real limit."""
    pair = b"".join(b'data: {"choices":[{"delta":{"%b":"a"}}]}\n\n' % key for key in (b"reasoning", b"content"))
    for route in MAIN_ROUTES[1:]:
        limit = reader.MAX_PARTS if route is _CHAT and not quick else 1000
        under, over = (route.frames(Reply(calls=[Call("weather")] * n), _BODY) for n in (limit // 2 - 9, 2 * limit))
        with mock.patch.object(reader, "MAX_PARTS", limit):
            assert _last_event(route, under).startswith(b"event: response.completed")
            _assert_failed(_last_event(route, over), b"parts")
            if route is _CHAT:
                _assert_failed(_last_event(route, itertools.repeat(pair * 100)), b"parts")


def deep_arguments(quick):
    """Nesting near Python's recursion limit, where one step may accept what the next cannot."""
    for route in MAIN_ROUTES:
        frames = b"".join(route.frames(Reply(calls=[Call("weather", {"@": 0})]), _BODY))
        for depth in (*range(900, 1001, 7 if quick else 1), 100_000):
            deep = re.sub(rb'(@\\?":) ?0', rb"\1" + b"[" * depth + b"]" * depth, frames)
            assert deep != frames
            for selection in (route.selection, route.validating_selection):
                assert b'"internal_error"' not in _last_event(route, [deep], selection=selection)
            # These writers parse the arguments, because their APIs give them as an object.
            for protocol, stream in itertools.product(("messages", "gemini"), (True, False)):
                body = request_for(protocol, "gw-model", in_each_protocol(_BODY)[protocol], stream=stream)[1]
                request = OfflineRequest(route.selection, protocol, body)
                assert b'"internal_error"' not in (request.answer([deep]) if stream else request.collect([deep]))


def packed_state(quick):
    """A 1 GB compression bomb with a valid origin and checksum, in each field that is decompressed."""
    packer = zlib.compressobj()
    bomb = b"".join([*(packer.compress(b" " * MB) for _ in range(64 if quick else 1024)), packer.flush()])
    calls = [{"id": encode_state_as_call_id(ProviderState(b"chat", bomb)), "function": {"name": "weather"}}]
    signed = {"text": "So", "thoughtSignature": encode_state(ProviderState(b"gemi", bomb))}
    for route in MAIN_ROUTES:
        thought = {"type": "reasoning", "encrypted_content": encode_state(ProviderState(route.selection.origin, bomb))}
        block = {"type": "thinking", "thinking": "Hm", "signature": thought["encrypted_content"]}
        for protocol, body in (
            ("responses", {"input": [s.user("Hi"), thought, s.said("assistant", "So")]}),
            ("chat", {"messages": [s.said("user", "Hi"), {"role": "assistant", "tool_calls": calls}]}),
            ("messages", {"messages": [s.said("user", "Hi"), s.said("assistant", [block]), s.said("user", "Hi")]}),
            ("gemini", {"contents": [gemini.user("Hi"), gemini.model(signed), gemini.user("Hi")]}),
        ):
            assert len(OfflineRequest(route.selection, protocol, json.dumps(body).encode()).sent) < 4 * len(bomb)


def slow_checks(quick):
    """Schemas that a validator without limits would never finish checking."""
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {}}
    frames = _CHAT.frames(Reply(calls=[Call("weather", {"city": "a" * 5000 + "!"})]), _BODY)
    for schema in ({"$ref": "#/$defs/d0", "$defs": doubling}, {"properties": {"city": {"pattern": "^(a+)+$"}}}):
        tools = [s.WEATHER | {"parameters": schema}]
        _assert_failed(_last_event(_CHAT, frames, selection=_CHAT.validating_selection, tools=tools), b"check schema")


def repeated_pauses_and_overflows(quick):
    """A provider that pauses, or overflows, first the allowed number of times and then endlessly."""
    paused = Reply(search=Search(), finish="pause", usage=(1, 1))
    history = [s.said(role, "word " * 20) for _ in range(200) for role in ("assistant", "user")][1:]
    with serving() as site:
        for route, interruption, fields, end in (
            ("anthropic", paused, {"tools": [{"type": "web_search"}]}, "max_output_tokens"),
            ("openai-chat", Fault.overflow(), {"input": history, "truncation": "auto"}, "context_length_exceeded"),
        ):
            sim = site.sims[route]
            sim.script(*[interruption] * 8, "Hi")
            assert site.ask(model=route, **fields).status == "completed"
            sim.script(*[interruption] * 1000)
            assert end in site.ask(model=route, **fields).http.text
            assert len(sim.requests) == 2 * 9


TRIALS = (
    long_frame,
    endless_stream,
    endless_parts,
    deep_arguments,
    packed_state,
    slow_checks,
    repeated_pauses_and_overflows,
)
