"""The limits on what a client or an operator may hand us."""

import asyncio
import gzip
import json
import socket
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, GatewayError
from gateway.core.settings import Settings
from gateway.protocols.embeddings import MAX_INPUTS
from gateway.protocols.strict import MAX_DEPTH
from gateway.providers import provider_for
from gateway.providers.gigachat.schema import MAX_EXPANSION, MAX_EXPANSION_IN_ALL
from gateway.routing.fetching import MAX_FETCHED
from gateway.routing.pictures import MAX_PIXELS, convert
from gateway.routing.profile_file.load import load_profiles
from gateway.routing.profile_file.source import MAX_BYTES
from gateway.server.body import zstd
from gateway.server.process.connections import MAX_HEAD
from gateway.stateful.idempotency import MAX_KEY
from gateway.transport.queue import MAX_WAITING, Queue
from stress.growth.cases import ref_bomb, tool
from stress.passage import MAIN_WAYS, Passage
from stress.site import MB, serving
from tests.harness import samples as s

_HI = b'{"model":"gemini","input":"Hi","store":false}'


@contextmanager
def _refused(why):
    with pytest.raises((GatewayError, ConfigError, ValueError), match=why):
        yield


def _send(way, protocol="responses", **body):
    return Passage(way.selection, protocol, json.dumps(body).encode())


def bodies(quick):
    """Plain and packed. A compression bomb is many members in a row, 64 GB in all."""
    limit = 4 * MB if quick else Settings().max_body
    with serving({"GATEWAY_MAX_BODY_MB": str(limit // MB)}) as site:
        for coding, pack in (("identity", bytes), ("gzip", gzip.compress), ("zstd", zstd.compress)):
            far_over = bytes(2 * limit) if coding == "identity" else pack(bytes(64 * MB)) * 1024
            for body, status in ((pack(_HI.ljust(limit)), 200), (pack(_HI.ljust(limit + 1)), 413), (far_over, 413)):
                assert (
                    site.http.post("/responses", content=body, headers={"content-encoding": coding}).status_code
                    == status
                )
        url, key = site.url.replace("http", "ws", 1), {"authorization": f"Bearer {site.key}"}
        with connect(f"{url}/responses", additional_headers=key, proxy=None) as peer:
            frame = '{"type":"response.create",' + _HI.decode()[1:]
            peer.send(frame.ljust(limit))
            assert "response.created" in peer.recv(60)
            with pytest.raises(ConnectionClosed):
                peer.send(frame.ljust(2 * limit))
                while True:
                    peer.recv(60)
        assert site.probe()["memory"] < 200 * MB + 6 * limit


def small_things(quick):
    """Headers, an idempotency key, a page, the inputs of an embedding and the pictures to convert."""
    with serving() as site:
        for size, answers in ((MAX_HEAD - 1024, (b"200",)), (100 * MAX_HEAD, (b"431", b""))):
            status = b""  # A refusal may be lost, since the connection closes with bytes unread.
            with socket.create_connection(("127.0.0.1", site.port), 60) as client, suppress(ConnectionError):
                client.sendall(site.head("/responses", len(_HI), f"x-filler: {'x' * size}") + _HI)
                status = client.recv(12)[9:]
            assert status in answers
        for size, status in ((MAX_KEY, 200), (100 * MAX_KEY, 400)):
            assert (
                site.http.post("/responses", content=_HI, headers={"idempotency-key": "k" * size}).status_code == status
            )
        items = f"/responses/{site.ask(model='gemini', store=True).response['id']}/input_items"
        assert [site.http.get(items, params={"limit": limit}).status_code for limit in (100, 10**30)] == [200, 400]
        for count, refused in ((MAX_INPUTS, False), (1000 * MAX_INPUTS, True)):
            reply = site.http.post("/embeddings", json={"model": "gemini", "input": ["a"] * count})
            assert (f"to {MAX_INPUTS} inputs" in reply.text) == refused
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
    for way in MAIN_WAYS:
        for opening, closing, levels in shapes:
            for protocol, template in (
                ("responses", '{"input":"Hi","tools":[{"type":"function","name":"f","strict":true,"parameters":%s}]}'),
                ("chat", '{"messages":[{"role":"user","content":"Hi"}],"functions":[{"name":"f","parameters":%s}]}'),
            ):
                Passage(
                    way.selection, protocol, (template % nested(opening, closing, (MAX_DEPTH - 1) // levels)).encode()
                )
                for depth in (MAX_DEPTH, 450, 100_000):
                    with _refused("nested too deeply"):
                        Passage(way.selection, protocol, (template % nested(opening, closing, depth)).encode())
        # What a model wrote is never refused. The depths around Python's own limit are the ones that break things.
        for depth in (*range(900, 1001, 1 if not quick else 7), 100_000):
            deep = nested('{"a":', "}", depth)
            _send(way, input=[s.user("Hi"), s.call("a", arguments=deep), s.output("a", deep)])


def reference_bombs(quick):
    count = 100 if quick else 2000
    for way in MAIN_WAYS:
        for tools, room in ((1, MAX_EXPANSION), (128 if "chat" in way.name else count, MAX_EXPANSION_IN_ALL)):
            declared = [tool(f"f{number}", ref_bomb(number, 30)) | {"strict": True} for number in range(tools)]
            assert len(_send(way, input="Hi", tools=declared).sent) < 3 * len(json.dumps(declared)) + 2 * room


def long_descriptions(quick):
    space = {
        "type": "namespace",
        "name": "n",
        "description": "x" * 4 * MB,
        "tools": [tool(f"f{n}") for n in range(128)],
    }
    for way in MAIN_WAYS:
        assert len(_send(way, input="Hi", tools=[space]).sent) < 5 * MB


def names_and_stops(quick):
    way, hi = MAIN_WAYS[0], [s.said("user", "Hi")]
    _send(way, "chat", messages=hi, functions=[{"name": "f" * 1024}], stop=["s" * 256] * 16)
    for fields in ({"functions": [{"name": "f" * MB}]}, {"stop": "s" * MB}, {"stop": ["s"] * MB}):
        with _refused("length <="):
            _send(way, "chat", messages=hi, **fields)


def attachments(quick):
    for way in MAIN_WAYS[1:2] if quick else MAIN_WAYS:
        limit = provider_for(way.selection.profile.kind).media(way.selection).types["image/png"]
        _send(way, input=[s.user(s.image(bytes(limit)))])
        with _refused("larger than"):
            _send(way, input=[s.user(s.image(bytes(3 * limit)))])
    many = [s.user(s.image(s.png(shade))) for shade in range(200)]
    assert len(_send(MAIN_WAYS[1], input=many).plan.outbound.uploads) == 10


def pixels(quick):
    side = 100 if quick else int(MAX_PIXELS**0.5)
    convert(s.picture("GIF", (side, side)))
    with _refused("million pixels"):
        convert(b"GIF89a\xff\xff\xff\xff" + s.picture("GIF")[10:])


def profile_files(quick):
    usual = "profiles: [{profile_id: a, provider_kind: gemini, credential_env: KEY, models: [{public_alias: m}]}]\n#"
    bombs = [
        "x-0: &a0 {a: 1}\n" + "".join(f"x-{n + 1}: &a{n + 1} {form % (n, n)}\n" for n in range(60)) + usual
        for form in ("[*a%d, *a%d]", "{<<: [*a%d, *a%d]}")
    ]
    with tempfile.TemporaryDirectory() as folder:
        file, environment = Path(folder, "profiles.yaml"), Environment({"KEY": "key"})
        file.write_text(usual.ljust(MAX_BYTES, "#"))
        load_profiles(file, environment)
        for text in (usual.ljust(100 * MAX_BYTES, "#"), *bombs, "- " * 100_000):
            file.write_text(text)
            with _refused("larger than|anchors stand|deep nesting"):
                load_profiles(file, environment)


def queue(quick):
    async def crowd():
        slots = Queue(1)

        async def visit():
            await slots.enter()
            await asyncio.sleep(0)
            slots.leave()

        outcomes = await asyncio.gather(*(visit() for _ in range(20 * MAX_WAITING)), return_exceptions=True)
        assert outcomes.count(None) == MAX_WAITING + 1
        assert {error.status for error in outcomes if error} == {429}
        assert (slots.running, slots.waiting) == (0, 0)

    asyncio.run(crowd())


TRIALS = {
    trial.__name__.replace("_", " "): trial
    for trial in (
        *(bodies, small_things, nesting, reference_bombs, long_descriptions),
        *(names_and_stops, attachments, pixels, profile_files, queue),
    )
}
