"""The limits on input from a client or an operator."""

import asyncio
import gc
import gzip
import json
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from gateway.config.profile_file.document import MAX_BYTES
from gateway.config.profile_file.load import load_profiles_and_pools
from gateway.config.settings import read_settings
from gateway.core.content_encoding import zstd
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import GatewayError
from gateway.core.settings import MAX_WORKERS, Settings
from gateway.pipeline.attachments import MAX_FETCHED
from gateway.protocols.embeddings import MAX_INPUTS
from gateway.protocols.strict import MAX_DEPTH
from gateway.protocols.value_limit import MAX_VALUES
from gateway.providers.gigachat.schema import MAX_DEPTH as SCHEMA_DEPTH
from gateway.providers.gigachat.schema import MAX_EXPANSION, MAX_REQUEST_EXPANSION
from gateway.routing.table import MAX_ALIAS
from gateway.server.process.connections import MAX_HEADER_BYTES
from gateway.stateful.idempotency.calls import MAX_KEY_LENGTH
from gateway.transport.concurrency import MAX_WAITING, ConcurrencyLimiter
from stress.growth.cases import ref_bomb, tool
from stress.growth.features import load_pools, pool_file
from stress.limits.expect import refused
from stress.offline import DECODERS, MAIN_ROUTES, OfflineRequest, route_named
from stress.site import MB, SMALL_BODY, serving
from stress.translate import in_each_protocol, request_for
from tests.harness import samples as s
from tests.harness.sites import Lab

_HI = s.said("user", "Hi")
_GEMINI_TOOL = '{"contents":[{"parts":[{"text":"Hi"}]}],"tools":[{"functionDeclarations":[{"name":"f","%s":%%s}]}]}'


def _send(route, protocol="responses", **body):
    return OfflineRequest(route.selection, protocol, json.dumps(body).encode())


def bodies(quick):
    """Plain and compressed bodies. The compression bomb is many concatenated members, 64 GB in total."""
    limit = 4 * MB if quick else Settings().max_body
    with serving({"GATEWAY_MAX_BODY_MB": str(limit // MB)}) as site:
        for coding, pack in (("identity", bytes), ("gzip", gzip.compress), ("zstd", zstd.compress)):
            far_over = bytes(2 * limit) if coding == "identity" else pack(bytes(64 * MB)) * 1024
            for body, status in (
                (pack(SMALL_BODY.ljust(limit)), 200),
                (pack(SMALL_BODY.ljust(limit + 1)), 413),
                (far_over, 413),
            ):
                assert (
                    site.http.post("/responses", content=body, headers={"content-encoding": coding}).status_code
                    == status
                )
        for protocol, body in in_each_protocol({"input": [_HI]}).items():
            path, content = request_for(protocol, "gemini", body)
            for size, status in ((limit, 200), (limit + 1, 413)):
                assert site.http.post(site.origin + path, content=content.ljust(size)).status_code == status
                gc.collect()  # A response holds its request's body in a cycle, and this process has little memory.
        url, key = site.url.replace("http", "ws", 1), {"authorization": f"Bearer {site.key}"}
        with connect(f"{url}/responses", additional_headers=key, proxy=None) as peer:
            frame = '{"type":"response.create",' + SMALL_BODY.decode()[1:]
            peer.send(frame.ljust(limit))
            assert "response.created" in peer.recv(60)
            with pytest.raises(ConnectionClosed):
                peer.send(frame.ljust(2 * limit))
                while True:
                    peer.recv(60)
        assert site.probe()["memory"] < 200 * MB + 6 * limit


def json_values(quick):
    """A body at the limit is served. A far larger one is refused without being decoded."""

    def body(count):
        schema = b'{"type":"object","properties":{"a":{"enum":[%b0]}}}' % (b"[]," * count)
        return b'{"model":"gemini","input":"Hi","client_metadata":%b}' % schema

    with serving() as site:
        for count, status in ((MAX_VALUES - 9, 200), (MAX_VALUES - 8, 413), ((10 if quick else 80) * MAX_VALUES, 413)):
            packed = gzip.compress(body(count), 1)
            reply = site.http.post("/responses", content=packed, headers={"content-encoding": "gzip"})
            assert reply.status_code == status
        for protocol in DECODERS:
            path, _ = request_for(protocol, "gemini", {})
            reply = site.http.post(site.origin + path, content=body(2 * MAX_VALUES))
            assert reply.status_code == 413 and "JSON values" in reply.text
        assert site.probe()["memory"] < 500 * MB


def small_limits(quick):
    """Headers, an idempotency key, a page, the inputs of an embedding and the pictures to convert."""
    with serving() as site:
        for size, answers in ((MAX_HEADER_BYTES - 1024, (b"200",)), (100 * MAX_HEADER_BYTES, (b"431", b""))):
            status = b""  # A refusal may be lost, since the connection closes with bytes unread.
            with socket.create_connection(("127.0.0.1", site.port), 60) as client, suppress(ConnectionError):
                client.sendall(site.head("/responses", len(SMALL_BODY), f"x-filler: {'x' * size}") + SMALL_BODY)
                status = client.recv(12)[9:]
            assert status in answers
        for size, status in ((MAX_KEY_LENGTH, 200), (100 * MAX_KEY_LENGTH, 400)):
            assert (
                site.http.post("/responses", content=SMALL_BODY, headers={"idempotency-key": "k" * size}).status_code
                == status
            )
        items = f"/responses/{site.ask(model='gemini', store=True).response['id']}/input_items"
        assert [site.http.get(items, params={"limit": limit}).status_code for limit in (100, 10**30)] == [200, 400]
        for count, too_many in ((MAX_INPUTS, False), (100 * MAX_INPUTS, True)):
            reply = site.http.post("/embeddings", json={"model": "gemini", "input": ["a"] * count})
            assert (f"to {MAX_INPUTS} inputs" in reply.text) == too_many
        picture = s.image(s.picture("BMP"), "image/bmp")
        for count, status in ((MAX_FETCHED, 200), (500 * MAX_FETCHED, 400)):
            assert site.ask([s.user(*[picture] * count)], model="anthropic").http.status_code == status


def nesting(quick):
    def nested(opening, closing, levels):
        return opening * levels + "{}" + closing * levels

    shapes = (
        ('{"items":', "}", 1),
        ('{"properties":{"a":', "}}", 2),
        ('{"anyOf":[{},', "]}", 2),
        ('{"allOf":[', "]}", 2),
    )
    for route in MAIN_ROUTES:
        for opening, closing, levels in shapes:
            for protocol, template in (
                ("responses", '{"input":"Hi","tools":[{"type":"function","name":"f","strict":true,"parameters":%s}]}'),
                ("chat", '{"messages":[{"role":"user","content":"Hi"}],"functions":[{"name":"f","parameters":%s}]}'),
                ("messages", '{"messages":[{"role":"user","content":"Hi"}],"tools":[{"name":"f","input_schema":%s}]}'),
                ("gemini", _GEMINI_TOOL % "parametersJsonSchema"),
                ("gemini", _GEMINI_TOOL % "parameters"),
            ):
                OfflineRequest(
                    route.selection, protocol, (template % nested(opening, closing, (MAX_DEPTH - 1) // levels)).encode()
                )
                for depth in (MAX_DEPTH, 450, 20_000):
                    with refused("nested too deeply"):
                        OfflineRequest(route.selection, protocol, (template % nested(opening, closing, depth)).encode())
        # What a model wrote is never refused. Depths near Python's recursion limit are the most likely to fail.
        for depth in (*range(900, 1001, 1 if not quick else 7), 100_000):
            deep = nested('{"a":', "}", depth)
            _send(route, input=[s.user("Hi"), s.call("a", arguments=deep), s.output("a", deep)])
            # In Messages and Gemini the arguments are part of the body's own JSON, so they may be refused.
            past = in_each_protocol({"input": [_HI, s.call("a", arguments='{"a":"@"}'), s.output("a")]})
            for protocol in ("messages", "gemini"):
                with suppress(GatewayError):
                    OfflineRequest(route.selection, protocol, json.dumps(past[protocol]).replace('"@"', deep).encode())


def reference_bombs(quick):
    count = 100 if quick else 150
    for route in MAIN_ROUTES:
        for tools, allowance in ((1, MAX_EXPANSION), (128 if "chat" in route.name else count, MAX_REQUEST_EXPANSION)):
            declared = [tool(f"f{number}", ref_bomb(number, 30)) | {"strict": True} for number in range(tools)]
            assert len(_send(route, input="Hi", tools=declared).sent) < 3 * len(json.dumps(declared)) + 2 * allowance


def long_descriptions(quick):
    space = {
        "type": "namespace",
        "name": "n",
        "description": "x" * 4 * MB,
        "tools": [tool(f"f{n}") for n in range(128)],
    }
    for route in MAIN_ROUTES:
        assert len(_send(route, input="Hi", tools=[space]).sent) < 5 * MB


def names_and_stops(quick):
    def send(protocol, name="f", stop=()):
        body = in_each_protocol({"input": [_HI], "tools": [s.WEATHER | {"name": name}]})[protocol]
        stops = {"chat": {"stop": stop}, "messages": {"stop_sequences": stop}}
        stops |= {"gemini": {"generationConfig": {"stopSequences": stop}}, "responses": {}}
        _send(MAIN_ROUTES[0], protocol, **body | stops[protocol])

    for protocol in DECODERS:
        send(protocol, "f" * 1024, ["s" * 256] * 16)
        with refused("length <="):
            send(protocol, "f" * MB)
    for protocol in ("chat", "messages", "gemini"):
        for stop in (["s" * MB], ["s"] * 100_000):
            with refused("length <="):
                send(protocol, stop=stop)
    with refused("length <="):
        send("chat", stop="s" * MB)


def model_names(quick):
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        _, gateway = lab.built_in({"GATEWAY_PASS_MODEL": "false", "GIGACHAT_MODEL": "GigaChat-2-Max"})
        assert gateway.ask(model="m" * MAX_ALIAS).status == "completed"
        assert gateway.ask(model="m" * MB).error["code"] == "unknown_model_alias"


def deep_schemas(quick):
    """On GigaChat, keys below the depth limit are described in text."""
    for levels, described in ((SCHEMA_DEPTH, False), (MAX_DEPTH // 2 - 1, True)):
        schema = {"type": "string"}
        for _ in range(levels):
            schema = {"type": "object", "properties": {"a": schema}}
        assert (b"Its keys" in _send(MAIN_ROUTES[0], input="Hi", tools=[tool("f", schema)]).sent) == described


def strict_tools(quick):
    """Anthropic enforces a limited number of strict tools, optional fields and unions."""
    route = route_named("anthropic")
    text, either = {"type": "string"}, {"anyOf": [{"type": "string"}, {"type": "integer"}]}
    for field, required, fit in ((text, ["a", "b"], 20), (text, [], 24 // 2), (either, ["a", "b"], 16 // 2)):
        schema = {"type": "object", "properties": {"a": field, "b": field}, "required": required}
        for count in (fit, 100 * fit):
            tools = [tool(f"f{n}", schema | {"additionalProperties": False}) | {"strict": True} for n in range(count)]
            assert _send(route, input="Hi", tools=tools).sent.count(b'"strict":true') == fit


def workers(quick):
    assert read_settings(Environment({"GATEWAY_WORKERS": str(MAX_WORKERS)})).workers == MAX_WORKERS
    with refused("at most"):
        read_settings(Environment({"GATEWAY_WORKERS": str(1000 * MAX_WORKERS)}))


def profile_files(quick):
    usual = "profiles: [{profile_id: a, provider_kind: gemini, credential_env: KEY, models: [{public_alias: m}]}]\n#"
    bombs = [
        "x-0: &a0 {a: 1}\n" + "".join(f"x-{n + 1}: &a{n + 1} {form % (n, n)}\n" for n in range(60)) + usual
        for form in ("[*a%d, *a%d]", "{<<: [*a%d, *a%d]}")
    ]
    with tempfile.TemporaryDirectory() as folder:
        file, environment = Path(folder, "profiles.yaml"), Environment({"KEY": "key"})
        file.write_text(usual.ljust(MAX_BYTES, "#"))
        load_profiles_and_pools(file, environment)
        for text in (usual.ljust(100 * MAX_BYTES, "#"), *bombs, "- " * 100_000):
            file.write_text(text)
            with refused("larger than|anchors expand|deep nesting"):
                load_profiles_and_pools(file, environment)


def pools(quick):
    """The largest pool, and a profile file that is full of pools."""
    pool = load_pools(pool_file(256))["p0"]
    turn = _send(MAIN_ROUTES[0], input="Hi").request.turn
    for api_mode in (None, "v1", "v2"):
        assert pool.choose(turn, RequestContext(api_mode=api_mode))[1].pool == "p0"
    for members in (257, 1000 if quick else 20_000):
        with refused("members"):
            load_pools(pool_file(members))
    count = 1000 if quick else MAX_BYTES // 48
    assert len(load_pools(pool_file(1, count))) == count


def queue(quick):
    async def overfill():
        slots = ConcurrencyLimiter(1)

        async def visit():
            await slots.acquire()
            await asyncio.sleep(0)
            slots.release()

        outcomes = await asyncio.gather(*(visit() for _ in range(20 * MAX_WAITING)), return_exceptions=True)
        assert outcomes.count(None) == MAX_WAITING + 1
        assert {error.status for error in outcomes if error} == {429}
        assert (slots.running, slots.waiting) == (0, 0)

    asyncio.run(overfill())


TRIALS = (
    *(bodies, json_values, small_limits, nesting, reference_bombs, long_descriptions, names_and_stops),
    *(model_names, deep_schemas, strict_tools, workers, profile_files, pools, queue),
)
