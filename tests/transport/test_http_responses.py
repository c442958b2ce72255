"""Responses in every framing that HTTP/1.1 allows, and in some that it does not. aiohttp's client is the judge."""

import asyncio
import itertools
import socket
import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
import pytest
import trustme
import uvloop
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import GatewayError
from gateway.core.profile import NetworkPolicy
from gateway.transport.base import read_body
from gateway.transport.http import HttpTransport
from gateway.transport.response import MAX_UNREAD
from tests.harness.web import fake_resolver

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"content-length: 5\r\n\r\nHello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CLOSE = None  # In a list of writes, the host closes the connection here.

AUTHORITY = trustme.CA()
SERVING, TRUSTING = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
AUTHORITY.issue_cert("127.0.0.1", "provider.invalid").configure_cert(SERVING)
AUTHORITY.configure_trust(TRUSTING)

# The writes, and whether the connection can carry another request.
VALID = {
    "a length": ([HELLO], True),
    "no body": ([OK + b"Content-Length: 0\r\n\r\n"], True),
    "204": ([b"HTTP/1.1 204 No Content\r\n\r\n"], True),
    "chunks": ([CHUNKED + b"2\r\nHe\r\n3\r\nllo\r\n0\r\n\r\n"], True),
    "extensions and trailers": ([CHUNKED + b"5;a=b\r\nHello\r\n0\r\ncontent-type: late\r\n\r\n"], True),
    "a space after a chunk's size": ([CHUNKED + b"5  \r\nHello\r\n0\r\n\r\n"], True),
    "interim responses": ([b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nlink: a\r\n\r\n" + HELLO], True),
    "no reason": ([b"HTTP/1.1 429\r\nRetry-After:  7 \r\ncontent-length: 2\r\n\r\n{}"], True),
    "line feeds alone": ([b"HTTP/1.1 200 OK\ncontent-length: 5\n\nHello"], True),
    "empty and Cyrillic values": ([OK + "a:\r\nb: Привет\r\n".encode() + HELLO[len(OK) :]], True),
    "a repeated header": ([OK + b"Via: one\r\nvia: two\r\n" + HELLO[len(OK) :]], True),
    "an offer of HTTP/2": ([OK + b"Upgrade: h2\r\nConnection: Upgrade\r\n" + HELLO[len(OK) :]], True),
    "connection: close": ([OK + b"Connection: close\r\n" + HELLO[len(OK) :]], False),
    "HTTP/1.0": ([b"HTTP/1.0 200 OK\r\ncontent-length: 5\r\n\r\nHello"], False),
    "a body that ends with the connection": ([OK + b"\r\nHello", CLOSE], False),
}


class Host:
    """Answers each request with the same writes."""

    def __init__(self, writes):
        self.heads, self.writers, self.writes_done = [], [], 0
        self._writes = writes

    async def serve(self, reader, writer):
        self.writers.append(writer)
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                self.heads.append(await reader.readuntil(b"\r\n\r\n"))
                for data in self._writes:
                    if data is CLOSE:
                        return writer.close()
                    writer.write(data)
                    await writer.drain()
                    self.writes_done += 1
                    await asyncio.sleep(0.001)

    async def send(self, headers=None, timeout=20):
        return await self.upstream.send("POST", self.url, headers or {}, None, timeout=timeout)

    async def read(self):
        response = await self.send()
        return response.status_code, response.headers, await read_body(response)

    async def read_with_aiohttp(self):
        async with aiohttp.ClientSession() as session, session.post(self.url, ssl=TRUSTING) as response:
            headers = {name.lower(): response.headers[name].strip() for name in response.headers}
            return response.status, headers, await response.read()


@asynccontextmanager
async def host_that_writes(*writes, scheme="http", name="127.0.0.1", resolver=None):
    host = Host(writes)
    server = await asyncio.start_server(host.serve, "127.0.0.1", 0, ssl=SERVING if scheme == "https" else None)
    host.url = f"{scheme}://{name}:{server.sockets[0].getsockname()[1]}/a b?c=д"
    host.upstream = HttpTransport(
        host.url, name="It", network=NetworkPolicy.LOOPBACK, tls=TRUSTING, resolver=resolver, direct=True
    )
    try:
        async with asyncio.timeout(60):
            yield host
    finally:
        await host.upstream.close()
        server.close()
        for writer in host.writers:
            writer.transport.abort()


@pytest.mark.parametrize("run", [uvloop.run, asyncio.run])
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("case", VALID)
def test_a_response_is_read_as_aiohttp_reads_it(case, scheme, run):
    writes, reusable = VALID[case]

    async def scene():
        async with host_that_writes(*writes, scheme=scheme) as host:
            first, second = await host.read(), await host.read()
            assert len(host.writers) == (1 if reusable else 2)
            assert first == second == await host.read_with_aiohttp()

    run(scene())


@settings(max_examples=60)
@given(st.sampled_from(list(VALID)), st.lists(st.integers(1, 110), max_size=6))
def test_it_does_not_matter_where_the_bytes_are_split(case, cuts):
    (whole, *rest), _ = VALID[case]
    cuts = sorted({0, len(whole), *(cut % len(whole) for cut in cuts)})
    pieces = [whole[start:end] for start, end in itertools.pairwise(cuts)]

    async def scene():
        async with host_that_writes(whole, *rest) as at_once, host_that_writes(*pieces, *rest) as in_pieces:
            assert await in_pieces.read() == await at_once.read()

    uvloop.run(scene())


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    "writes",
    [
        [OK + b"content-length: 9\r\n\r\nHello", CLOSE],
        [CHUNKED + b"5\r\nHello\r\n", CLOSE],
        [CHUNKED + b"5\r\nHello\r\nnot a size\r\n"],
        [CHUNKED + b"5\r\nHello\r\n0\r\n", b"endless: " + b"x" * 3 * MAX_UNREAD],
    ],
    ids=["short", "no last chunk", "bad chunk", "endless trailer"],
)
def test_a_broken_body_gives_its_bytes_and_then_an_error(writes, scheme):
    async def scene():
        async with host_that_writes(*writes, scheme=scheme) as host:
            response = await host.send()
            assert await response.read_chunk() == b"Hello"
            assert not response.at_eof
            with pytest.raises(GatewayError, match="connection was cut"):
                await response.read_chunk()

    uvloop.run(scene())


@pytest.mark.parametrize(
    "reply",
    [
        b"SSH-2.0-OpenSSH\r\n",
        OK + b"endless: " + b"x" * 3 * MAX_UNREAD,
        b"HTTP/1.1 100 Continue\r\n\r\n" * MAX_UNREAD,
        b"HTTP/1.1 101 Switching\r\nupgrade: websocket\r\nconnection: upgrade\r\n\r\n",
        OK + b"content-length: 5\r\ncontent-length: 6\r\n\r\nHello!",
        OK + b"content-length: 5\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
    ],
    ids=["ssh", "endless header", "endless interim", "101", "two lengths", "a length and chunks"],
)
def test_a_reply_with_no_usable_head_is_a_protocol_error(reply):
    async def scene():
        async with host_that_writes(reply) as host:
            with pytest.raises(GatewayError, match="it is not HTTP"):
                await host.send()

    uvloop.run(scene())


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("extra", [OK + b"content-length: 5\r\n\r\nWrong", OK, b"junk"])
def test_bytes_after_a_response_never_answer_the_next_request(extra, together):
    async def scene():
        async with host_that_writes(*([HELLO + extra] if together else [HELLO, extra])) as host:
            assert (await host.read())[2] == b"Hello"
            while host.upstream._pools[host.url.rpartition("/")[0]].open:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
            assert ((await host.read())[2], len(host.writers)) == (b"Hello", 2)

    uvloop.run(scene())


def test_a_response_that_is_closed_early_does_not_leave_its_rest_to_the_next_request():
    async def scene():
        async with host_that_writes(CHUNKED + b"5\r\nHello\r\n") as host:
            await (await host.send()).close()
            assert (await (await host.send()).read_chunk(), len(host.writers)) == (b"Hello", 2)

    uvloop.run(scene())


@pytest.mark.parametrize("run", [uvloop.run, asyncio.run])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_slow_reader_pauses_the_provider_and_is_not_timed_out(scheme, run):
    count, megabyte = 64, b"100000\r\n%b\r\n" % bytes(2**20)

    async def scene():
        async with host_that_writes(CHUNKED, *[megabyte] * count, b"0\r\n\r\n", scheme=scheme) as host:
            response = await host.send(timeout=2)
            await asyncio.sleep(2.2)
            assert host.writes_done < count / 2
            assert len(await read_body(response)) == count * 2**20

    run(scene())


def test_the_request_has_an_encoded_target_and_only_its_own_headers():
    async def scene():
        async with host_that_writes(HELLO) as host:
            await host.send({"RqUID": "1"})
            for value in ("a\r\nb: c", "a\nb", "a\rb", "a\0"):
                with pytest.raises(ValueError, match="line break"):
                    await host.send({"x": value})
            return host.url.split("/")[2], host.heads

    address, heads = uvloop.run(scene())
    lines = ["POST /a%20b?c=%D0%B4 HTTP/1.1", f"Host: {address}", "user-agent: responses-gateway", "RqUID: 1"]
    assert heads == ["\r\n".join([*lines, "Content-Length: 0", "", ""]).encode()]


def test_connections_share_a_lookup_and_go_on_to_the_address_that_answers():
    names = []

    async def resolver(name):
        names.append(name)
        if len(names) == 1:
            raise socket.gaierror
        return await fake_resolver("127.0.0.2", "127.0.0.1")(name)

    async def scene():
        async with host_that_writes(HELLO, scheme="https", name="provider.invalid", resolver=resolver) as host:
            with pytest.raises(GatewayError, match="its name does not resolve"):
                await host.send()
            replies = await asyncio.gather(*(host.read() for _ in range(8)))
            assert [body for _, _, body in replies] == [b"Hello"] * 8

    uvloop.run(scene())
    assert names == ["provider.invalid"] * 2
