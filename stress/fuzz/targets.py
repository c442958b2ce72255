"""The fuzz targets and their assertions. An input is three bytes of options, usually followed by JSON."""

import json
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from gateway.config.profile_file.load import load_profiles_and_pools
from gateway.core import envelope
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, GatewayError
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Feature
from gateway.pipeline.admission import build_plan
from gateway.pipeline.postprocess.validation.schemas import BoundedSchemaValidator, UncheckableError
from gateway.protocols.base import InboundRequest
from gateway.protocols.gemini.decode import decode_count_tokens
from gateway.protocols.gemini.embeddings import decode_batch, decode_one
from gateway.protocols.messages import call_ids
from gateway.providers import provider_for
from gateway.providers.errors import ErrorResponse
from gateway.providers.sse import SSEDecoder
from gateway.routing.table import RouteTable
from stress.fuzz import captures, seeds
from stress.fuzz.mutator import HEAD, Mutator
from stress.offline import ALL_ROUTES, DECODERS, OfflineRequest
from tests.harness import gemini, messages, samples
from tests.harness.chat import chunks_of, judge_chunks
from tests.harness.gateway import events_of
from tests.harness.judge import judge_stream
from tests.harness.offline import cut

_HI = samples.said("user", "Hi")
_REQUESTS = (
    ("responses", {"input": "Hi", "tools": seeds.TOOLS}),
    ("chat", {"messages": [_HI], "tools": seeds.CHAT_TOOLS, "stream_options": {"include_usage": True}}),
    ("responses", {"input": "Hi", "tools": [{"type": "web_search"}]}),
    ("chat", {"messages": [_HI], "stop": ["snow", "So"]}),
    ("responses", {"input": [_HI, {"type": "compaction_trigger"}]}),
    ("gemini", {"contents": [gemini.user("Hi")], "tools": gemini.declared(samples.WEATHER)}),
    ("messages", {"messages": [_HI], "tools": seeds.MESSAGES_TOOLS, "stop_sequences": ["snow"]}),
)


class Target(NamedTuple):
    check: Callable
    seeds: list
    mutate: Callable | None = None
    quick_runs: int = 800


def targets():
    streams = {route: list(_streams(route)) for route in ALL_ROUTES}
    traffic = [_input(7, value, mode) for value in captures.TRAFFIC for mode in (0, 1)]
    files = captures.sample_files()
    to_redact, file_packages = (
        _inputs(captures.redaction_inputs(files)),
        ("diagnostics.capture", "cli.replay", "core.profile"),
    )
    found = {
        "responses": _target(_request("responses"), _inputs(seeds.RESPONSES), "protocols.responses"),
        "chat": _target(_request("chat"), _inputs(seeds.CHAT), "protocols.chat"),
        "messages": _target(_request("messages"), _inputs(seeds.MESSAGES), "protocols.messages"),
        "gemini": _target(_gemini, _inputs(seeds.GEMINI), "protocols.gemini"),
        "schemas": _target(_schema, _inputs(seeds.SCHEMAS), "core.subschemas", "providers.gemini.schema"),
        "sse": Target(_sse, [b"\x03data: a\r\n\r\nevent: b\ndata: c\ndata:d\n\n: e\rid: 1\r\r"]),
        "profiles": _target(_profiles, _inputs(seeds.PROFILES), "config.profile_file", "core.profile"),
        "yaml": Target(_profiles, [bytes(HEAD) + seeds.YAML]),
        "pools": _target(_pools, _inputs(seeds.POOLS), "config.profile_file")._replace(quick_runs=150),
        "capture-build": _target(captures.check_build, traffic, "diagnostics.capture")._replace(quick_runs=300),
        "capture-file": _target(captures.check_file, _inputs(files), *file_packages)._replace(quick_runs=200),
        "capture-redact": _target(captures.check_redact, to_redact, *file_packages)._replace(quick_runs=40),
        "envelopes": _target(_envelope, list(_payloads(streams)), *(f"{it}.state" for it in _by_package())),
    }
    for package, routes in _by_package().items():
        inputs = [
            _input(number, frames, request_number)
            for number, route in enumerate(routes)
            for frames in streams[route]
            for request_number in (0, 1, 5, 6)
        ]
        found[f"read-{package.removeprefix('providers.')}"] = _target(_reader(routes), inputs, package)
    return found


def _request(protocol):
    def check(data):
        with suppress(GatewayError):
            turn = DECODERS[protocol](data[HEAD:], frozenset({"ignored"})).turn
            for route in ALL_ROUTES:
                _refused_or_sent(turn, route.validating_selection if data[0] % 2 else route.selection)

    return check


def _gemini(data):
    _request("gemini")(data)
    for decode in (decode_count_tokens, decode_one, decode_batch):
        with suppress(GatewayError):
            decode(InboundRequest(data[HEAD:], {"model": "gw-model"}, {}, frozenset()))


def _refused_or_sent(turn, selection):
    try:
        _must_be_json(build_plan(turn, selection).upstream_request)
    except GatewayError as error:
        assert error.status < 500
        msgspec.json.encode(error.body())


def _must_be_json(upstream_request: UpstreamRequest):
    """Parts of a body are inserted as raw bytes, so successful encoding does not prove that it is valid JSON."""
    with suppress(RecursionError):
        json.loads(msgspec.json.encode(upstream_request.body, enc_hook=lambda upload: "file-id"))


def _schema(data):
    tool = b'{"input":"Hi","tools":[{"type":"function","name":"f","strict":true,"parameters":%b}]}'
    answer = b'{"input":"Hi","text":{"format":{"type":"json_schema","name":"f","strict":true,"schema":%b}}}'
    for body in (tool, answer):
        _request("responses")(data[:HEAD] + body % data[HEAD:])
    with suppress(UncheckableError):
        BoundedSchemaValidator().failed_keyword(data[HEAD:], {"a": "x", "b": "я", "c d": [1, {}], "answer": 1.5})


def _sse(data):
    """The frames are the same however the bytes are split into chunks."""

    def frames(chunks):
        decoder = SSEDecoder()
        return [frame for chunk in chunks for frame in decoder.feed(chunk)] + decoder.end()

    assert not data or frames(cut(data[1:], data[0] % 9 + 1)) == frames([data[1:]])


def _reader(routes):
    def check(data):
        route_number, request_number, mode = data[:HEAD].ljust(HEAD)
        route, (protocol, body) = routes[route_number % len(routes)], _REQUESTS[request_number % len(_REQUESTS)]
        chunks, content_type = _chunks(data[HEAD:], mode % 8)
        selection = route.validating_selection if mode & 8 else route.selection
        request = OfflineRequest(selection, protocol, json.dumps({**body, "stream": True}).encode())
        stream = request.answer(chunks, content_type)
        if request.continuation:
            _must_be_json(request.continuation)
        else:
            _check_accepted_as_input(route, protocol, stream)
        _check_non_streaming_readers(provider_for(selection.profile.kind), chunks[-1] if chunks else b"")

    return check


def _chunks(data, mode):
    try:
        pairs = [
            (str(event), value if isinstance(value, str) else json.dumps(value)) for event, value in json.loads(data)
        ]
        frames = [f"event: {event}\ndata: {text}\n\n".encode(errors="surrogatepass") for event, text in pairs]
    except (ValueError, TypeError, RecursionError):
        return [data], "text/event-stream"
    if mode == 7 and pairs:
        return [pairs[-1][1].encode(errors="surrogatepass")], "application/json"
    return [b"".join(frames)] if mode % 2 else frames, "text/event-stream"


def _check_accepted_as_input(route, protocol, stream):
    """The emitted events are in a valid order, and their items are accepted as input on this route and on another."""
    if protocol == "responses":
        items = judge_stream(events_of(stream))["output"]
        body = {"input": [_HI, *items, *samples.outputs_for(items), _HI]}
    elif protocol == "messages":
        blocks = messages.check_stream(events_of(stream))["content"]
        results = [messages.tool_result(block["id"]) for block in blocks if block["type"] == "tool_use"]
        body = {"messages": [_HI, samples.said("assistant", blocks), samples.said("user", results), _HI]}
    elif protocol == "gemini":
        answer = gemini.GeminiAnswer(None, *gemini.read_stream(stream))
        body = {
            "contents": [gemini.user("Hi"), *answer.contents, gemini.responses_for(answer.calls), gemini.user("Hi")]
        }
    else:
        body = {"messages": [_HI, judge_chunks(chunks_of(stream))["choices"][0]["message"], _HI]}
    turn = DECODERS[protocol](json.dumps(body).encode(), frozenset()).turn
    for each in (route, ALL_ROUTES[len(stream) % len(ALL_ROUTES)]):
        _must_be_json(build_plan(turn, each.selection).upstream_request)


def _check_non_streaming_readers(provider, chunk):
    body = chunk.rpartition(b"data: ")[2]
    msgspec.json.encode(provider.map_error(ErrorResponse(400, body)).body())
    for read in (provider.read_models, provider.read_token_count, provider.read_embeddings):
        with suppress(GatewayError):
            read(body)


def _envelope(data):
    """Anyone can compute an origin and a checksum, so a payload is untrusted like the rest of a request."""
    route_number, form, _ = data[:HEAD].ljust(HEAD)
    route, payload = ALL_ROUTES[route_number % len(ALL_ROUTES)], data[HEAD:]
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(payload), str):
            payload = value.encode("latin-1")
    state = envelope.ProviderState(route.selection.origin, zlib.compress(payload) if form % 4 == 3 else payload)
    assert envelope.decode_state(envelope.encode_state(state)) == state
    envelope.decode_summary_from_envelope(envelope.PREFIX + payload.decode(errors="replace"))

    call_id = envelope.encode_state_as_call_id(state)
    thought = {"type": "reasoning", "summary": [], "encrypted_content": envelope.encode_state(state)}
    items = [{"type": "web_search_call"}, thought, samples.said("assistant", "So"), samples.call(call_id)]
    bodies = [("responses", {"input": [_HI, *items, samples.output(call_id)], "tools": [{"type": "web_search"}]})]
    packed_id = msgspec.msgpack.encode([call_id, form - 9, [[route_number - 9, "Hm", [state.origin, state.payload]]]])
    for packed in (packed_id, payload):
        chat_id = envelope.encode_state_as_call_id(envelope.ProviderState(b"chat", zlib.compress(packed)))
        calls = [{"id": chat_id, "function": {"name": "weather"}}]
        bodies.append(("chat", {"messages": [_HI, {"role": "assistant", "content": "So", "tool_calls": calls}]}))
    signature = msgspec.msgpack.encode([[["Hm", state.origin, state.payload]], call_id if form % 2 else None])
    for packed in (signature, payload):
        signed = {"thoughtSignature": envelope.encode_state(envelope.ProviderState(b"gemi", zlib.compress(packed)))}
        turn = gemini.model("So", {"functionCall": {"id": call_id, "name": "weather"}, **signed})
        bodies.append(("gemini", {"contents": [gemini.user("Hi"), turn]}))
    blocks = [
        {"type": "thinking", "thinking": "Hm", "signature": envelope.encode_state(state)},
        {"type": "tool_use", "id": call_ids.to_tool_use_id(call_id), "name": "weather"},
        {"type": "tool_use", "id": "toolu_gw" + payload.decode(errors="replace"), "name": "weather"},
    ]
    bodies.append(("messages", {"messages": [_HI, samples.said("assistant", blocks)]}))
    for protocol, body in bodies:
        _must_be_json(OfflineRequest(route.selection, protocol, json.dumps(body).encode()).plan.upstream_request)


def _profiles(data):
    file = Path("profiles.yaml")
    file.write_bytes(data[HEAD:])
    with suppress(ConfigError):
        load_profiles_and_pools(file, Environment({"KEY": "key"}))


def _pools(data):
    """If the file loads, each of its pools can be listed and can choose a member."""
    file, environment = Path("profiles.yaml"), Environment({"KEY": "key"})
    file.write_bytes(data[HEAD:])
    try:
        configuration = load_profiles_and_pools(file, environment)
        routes = RouteTable(configuration.profiles, environment, pools=configuration.pools)
    except ConfigError:
        return
    turn = DECODERS["responses"](b'{"input":"Hi"}', frozenset()).turn
    for alias, pool in routes.pools.items():
        assert pool.selection_for_listing(None).pool == alias
        assert pool.choose(turn, RequestContext())[1].model.alias in [member.alias for member in pool.members]


def _target(check, inputs, *packages):
    return Target(check, inputs, Mutator(packages, inputs))


def _input(route_number, value, choice=0):
    return bytes([route_number, choice, 0]) + json.dumps(value).encode()


def _inputs(values):
    return [_input(0, value) for value in values]


def _by_package():
    routes = {}
    for route in ALL_ROUTES:
        package = type(provider_for(route.selection.profile.kind)).__module__.removeprefix("gateway.")
        routes.setdefault(package, []).append(route)
    return routes


def _streams(route):
    """The route's sample streams, as pairs of event name and data."""
    for reply, body in seeds.REPLIES:
        # A request for one of these tools is refused on a route that cannot run it.
        needed = {tool["type"] for tool in body.get("tools", ())} & {Feature.CODE_INTERPRETER, Feature.IMAGE_GENERATION}
        if all(map(route.selection.can, needed)) and all(step in route.simulator().hosts for step in reply.hosted):
            pairs = SSEDecoder().feed(b"".join(route.frames(reply, body)))
            yield [(name.decode(), json.loads(data) if data[:1] == b"{" else data.decode()) for name, data in pairs]


def _payloads(streams):
    """The state payloads that the readers really emit: as JSON if they are JSON, otherwise as a string of bytes."""
    for number, route in enumerate(ALL_ROUTES):
        for frames in streams[route]:
            request = OfflineRequest(route.selection, "responses", json.dumps(_REQUESTS[0][1]).encode())
            stream = request.answer(*_chunks(json.dumps(frames), 0))
            for encoded in sorted(set(re.findall(r"gw1_[\w-]+", stream.decode()))):
                payload = envelope.decode_state(encoded).payload
                try:
                    yield _input(number, json.loads(payload))
                except ValueError:
                    yield _input(number, payload.decode("latin-1"))
