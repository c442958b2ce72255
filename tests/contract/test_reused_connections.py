"""A connection that goes back to the pool carries nothing of its last request into the next."""

import asyncio
from contextlib import suppress

import pytest
import uvloop

from gateway.core.errors import Code, GatewayError
from gateway.core.profile import Network
from gateway.transport.tls import default_context
from gateway.transport.upstream import Upstream, read_body

PATIENCE = 0.5


# Each body ends just past the point where aiohttp pauses for a slow reader, by its bytes or by its chunks.
@pytest.mark.parametrize(("size", "count"), [(530_000, 1), (65536, 9), (1, 20_000)])
def test_time_spent_in_the_pool_is_no_silence_and_the_next_silence_still_counts(size, count):
    chunks = b"%x\r\n%s\r\n" % (size, b"x" * size) * count
    connections = []

    async def host(reader, writer):
        connections.append(writer)
        with suppress(asyncio.IncompleteReadError):
            while b"/silent" not in await reader.readuntil(b"\r\n\r\n"):
                writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n%s0\r\n\r\n" % chunks)
            await reader.read()
        writer.close()

    async def scene():
        async with await asyncio.start_server(host, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            upstream = Upstream(url, name="It", network=Network.LOOPBACK, tls=default_context())
            try:
                first = await upstream.send("POST", url, {}, None, patience=PATIENCE)
                await asyncio.sleep(0.1)
                assert len(await read_body(first)) == size * count
                await asyncio.sleep(PATIENCE + 0.1)
                assert len(await read_body(await upstream.send("POST", url, {}, None, patience=30))) == size * count
                with pytest.raises(GatewayError) as raised:
                    await upstream.send("POST", f"{url}/silent", {}, None, patience=0.05)
                assert raised.value.code is Code.PROVIDER_TIMEOUT
            finally:
                await upstream.close()

    uvloop.run(scene())
    assert len(connections) == 1
