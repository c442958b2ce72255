"""A provider that stops reading a request is as silent as one that does not answer it."""

import asyncio
import socket

import pytest

from gateway.core.errors import GatewayError
from gateway.core.profile import Network
from gateway.transport.tls import default_context
from gateway.transport.upstream import Upstream


@pytest.mark.parametrize("size", [10, 64 * 1024, 32 * 1024 * 1024])
def test_a_host_that_never_reads_the_body_times_out(size):
    async def send(url):
        upstream = Upstream(url, name="It", network=Network.LOOPBACK, tls=default_context(), direct=True)
        try:
            async with asyncio.timeout(60):
                await upstream.send("POST", url, {}, bytes(size), patience=0.2)
        finally:
            await upstream.close()

    with socket.create_server(("127.0.0.1", 0)) as deaf, pytest.raises(GatewayError) as error:
        asyncio.run(send(f"http://127.0.0.1:{deaf.getsockname()[1]}/"))
    assert (error.value.code, error.value.status) == ("provider_timeout", 504)
