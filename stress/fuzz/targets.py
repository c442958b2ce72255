"""What is fuzzed, and what must hold of it. An input is three bytes of choices, and then JSON as a rule."""

import json
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from gateway.config.profile_file.load import load_profiles
from gateway.core import envelope
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, GatewayError
from gateway.core.plan import UpstreamRequest
from gateway.pipeline.admission import build_plan
from gateway.pipeline.postprocess.validation.schemas import BoundedSchemaValidator, UncheckableError
from gateway.providers import provider_for
from gateway.providers.errors import ErrorResponse
from gateway.providers.sse import SSEDecoder
from stress.fuzz import seeds
from stress.fuzz.mutator import HEAD, Mutator
from stress.passage import DECODERS, WAYS, Passage
from tests.harness import samples
from tests.harness.chat import chunks_of, judge_chunks
from tests.harness.gateway import events_of
from tests.harness.judge import judge_stream
from tests.harness.offline import cut

_HI = samples.said("user", "Hi")
_ASKING = (
    ("responses", {"input": "Hi", "tools": seeds.TOOLS}),
    ("chat", {"messages": [_HI], "tools": seeds.CHAT_TOOLS, "stream_options": {"include_usage": True}}),
    ("responses", {"input": "Hi", "tools": [{"type": "web_search"}]}),
    ("chat", {"messages": [_HI], "stop": ["snow", "So"]}),
    ("responses", {"input": [_HI, {"type": "compaction_trigger"}]}),
)


class Target(NamedTuple):
    check: Callable
    seeds: list
    mutate: Callable | None = None


def targets():
    streams = {way: list(_streams(way)) for way in WAYS}
    found = {
        "responses": _target(_request("responses"), _inputs(seeds.RESPONSES), "protocols.responses"),
        "chat": _target(_request("chat"), _inputs(seeds.CHAT), "protocols.chat"),
        "schemas": _target(
            _schema, _inputs(seeds.SCHEMAS), "providers.normalize.subschemas", "providers.gemini.schema"
        ),
        "sse": Target(_sse, [b"\x03data: a\r\n\r\nevent: b\ndata: c\ndata:d\n\n: e\rid: 1\r\r"]),
        "profiles": _target(_profiles, _inputs(seeds.PROFILES), "routing.profile_file", "core.profile"),
        "yaml": Target(_profiles, [bytes(HEAD) + seeds.YAML]),
        "envelopes": _target(_envelope, list(_payloads(streams)), *(f"{it}.state" for it in _by_package())),
    }
    for package, ways in _by_package().items():
        inputs = [
            _input(number, frames, asking)
            for number, way in enumerate(ways)
            for frames in streams[way]
            for asking in (0, 1)
        ]
        found[f"read-{package.removeprefix('providers.')}"] = _target(_reader(ways), inputs, package)
    return found


def _request(protocol):
    def check(data):
        with suppress(GatewayError):
            turn = DECODERS[protocol](data[HEAD:], frozenset({"ignored"})).turn
            for way in WAYS:
                _refused_or_sent(turn, way.checking if data[0] % 2 else way.selection)

    return check


def _refused_or_sent(turn, selection):
    try:
        _must_be_json(build_plan(turn, selection).upstream_request)
    except GatewayError as error:
        assert error.status < 500
        msgspec.json.encode(error.body())


def _must_be_json(outbound: UpstreamRequest):
    """Parts of a body are spliced in as they came, so that it encodes says little."""
    with suppress(RecursionError):
        json.loads(msgspec.json.encode(outbound.body, enc_hook=lambda upload: "file-id"))


def _schema(data):
    tool = b'{"input":"Hi","tools":[{"type":"function","name":"f","strict":true,"parameters":%b}]}'
    answer = b'{"input":"Hi","text":{"format":{"type":"json_schema","name":"f","strict":true,"schema":%b}}}'
    for body in (tool, answer):
        _request("responses")(data[:HEAD] + body % data[HEAD:])
    with suppress(UncheckableError):
        BoundedSchemaValidator().failed_keyword(data[HEAD:], {"a": "x", "b": "я", "c d": [1, {}], "answer": 1.5})


def _sse(data):
    """The frames are the same however the bytes were cut."""

    def frames(chunks):
        framer = SSEDecoder()
        return [frame for chunk in chunks for frame in framer.feed(chunk)] + framer.end()

    assert not data or frames(cut(data[1:], data[0] % 9 + 1)) == frames([data[1:]])


def _reader(ways):
    def check(data):
        route, asking, manner = data[:HEAD].ljust(HEAD)
        way, (protocol, body) = ways[route % len(ways)], _ASKING[asking % len(_ASKING)]
        chunks, content_type = _chunks(data[HEAD:], manner % 8)
        selection = way.checking if manner & 8 else way.selection
        passage = Passage(selection, protocol, json.dumps({**body, "stream": True}).encode())
        stream = passage.answer(chunks, content_type)
        if passage.continuation:
            _must_be_json(passage.continuation)
        else:
            _feed_back(way, protocol, stream)
        _small_replies(provider_for(selection.profile.kind), chunks[-1] if chunks else b"")

    return check


def _chunks(data, manner):
    try:
        pairs = [
            (str(event), value if isinstance(value, str) else json.dumps(value)) for event, value in json.loads(data)
        ]
        frames = [f"event: {event}\ndata: {text}\n\n".encode(errors="surrogatepass") for event, text in pairs]
    except (ValueError, TypeError, RecursionError):
        return [data], "text/event-stream"
    if manner == 7 and pairs:
        return [pairs[-1][1].encode(errors="surrogatepass")], "application/json"
    return [b"".join(frames)] if manner % 2 else frames, "text/event-stream"


def _feed_back(way, protocol, stream):
    """Whatever was emitted is in order, and is accepted back on its own route and on another."""
    if protocol == "responses":
        items = judge_stream(events_of(stream))["output"]
        body = {"input": [_HI, *items, *samples.outputs_for(items), _HI]}
    else:
        body = {"messages": [_HI, judge_chunks(chunks_of(stream))["choices"][0]["message"], _HI]}
    turn = DECODERS[protocol](json.dumps(body).encode(), frozenset()).turn
    for each in (way, WAYS[len(stream) % len(WAYS)]):
        _must_be_json(build_plan(turn, each.selection).upstream_request)


def _small_replies(provider, chunk):
    body = chunk.rpartition(b"data: ")[2]
    msgspec.json.encode(provider.map_error(ErrorResponse(400, body)).body())
    for read in (provider.read_models, provider.read_count, provider.read_embeddings):
        with suppress(GatewayError):
            read(body)


def _envelope(data):
    """Anyone can compute an origin and a checksum, so a payload is as hostile as the rest of a request."""
    route, form, _ = data[:HEAD].ljust(HEAD)
    way, payload = WAYS[route % len(WAYS)], data[HEAD:]
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(payload), str):
            payload = value.encode("latin-1")
    state = envelope.ProviderState(way.selection.origin, zlib.compress(payload) if form % 4 == 3 else payload)
    assert envelope.decode_state(envelope.encode_state(state)) == state
    envelope.decode_summary(envelope.PREFIX + payload.decode(errors="replace"))

    call_id = envelope.encode_call_id(state)
    thought = {"type": "reasoning", "summary": [], "encrypted_content": envelope.encode_state(state)}
    items = [{"type": "web_search_call"}, thought, samples.said("assistant", "So"), samples.call(call_id)]
    bodies = [("responses", {"input": [_HI, *items, samples.output(call_id)], "tools": [{"type": "web_search"}]})]
    carried = msgspec.msgpack.encode([call_id, form - 9, [[route - 9, "Hm", [state.origin, state.payload]]]])
    for packed in (carried, payload):
        chat_id = envelope.encode_call_id(envelope.ProviderState(b"chat", zlib.compress(packed)))
        calls = [{"id": chat_id, "function": {"name": "weather"}}]
        bodies.append(("chat", {"messages": [_HI, {"role": "assistant", "content": "So", "tool_calls": calls}]}))
    for protocol, body in bodies:
        _must_be_json(Passage(way.selection, protocol, json.dumps(body).encode()).plan.upstream_request)


def _profiles(data):
    file = Path("profiles.yaml")
    file.write_bytes(data[HEAD:])
    with suppress(ConfigError):
        load_profiles(file, Environment({"KEY": "key"}))


def _target(check, inputs, *packages):
    return Target(check, inputs, Mutator(packages, inputs))


def _input(route, value, choice=0):
    return bytes([route, choice, 0]) + json.dumps(value).encode()


def _inputs(values):
    return [_input(0, value) for value in values]


def _by_package():
    ways = {}
    for way in WAYS:
        package = type(provider_for(way.selection.profile.kind)).__module__.removeprefix("gateway.")
        ways.setdefault(package, []).append(way)
    return ways


def _streams(way):
    """As pairs of an event's name and its data."""
    for reply, body in seeds.REPLIES:
        if all(step in way.simulator().hosts for step in reply.hosted):
            pairs = SSEDecoder().feed(b"".join(way.frames(reply, body)))
            yield [(name.decode(), json.loads(data) if data[:1] == b"{" else data.decode()) for name, data in pairs]


def _payloads(streams):
    """The state that the readers really keep: as JSON where it is that, and else as a string of its bytes."""
    for number, way in enumerate(WAYS):
        for frames in streams[way]:
            passage = Passage(way.selection, "responses", json.dumps(_ASKING[0][1]).encode())
            stream = passage.answer(*_chunks(json.dumps(frames), 0))
            for sealed in sorted(set(re.findall(r"gw1_[\w-]+", stream.decode()))):
                payload = envelope.decode_state(sealed).payload
                try:
                    yield _input(number, json.loads(payload))
                except ValueError:
                    yield _input(number, payload.decode("latin-1"))
