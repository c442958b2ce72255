"""The timeout also applies when a provider stops reading the request."""

import asyncio
import ssl
from contextlib import asynccontextmanager

import psutil
import pytest
import trustme
import uvloop

from gateway.core.errors import GatewayError
from gateway.core.profile import NetworkPolicy
from gateway.transport.base import read_body
from gateway.transport.http import HttpTransport

LARGE = 32 * 1024 * 1024  # More than the kernel's buffers hold.
REFUSAL = b"HTTP/1.1 413 Too Large\r\ncontent-length: 2\r\n\r\n{}"


class DeafHost:
    """It reads the start of a request, says `answer`, and then holds the connection without reading."""

    def __init__(self, answer):
        self.heard = asyncio.Event()
        self.writers = []
        self._answer = answer

    async def serve(self, reader, writer):
        self.writers.append(writer)
        await reader.read(1)
        writer.transport.pause_reading()
        writer.write(self._answer)
        self.heard.set()

    def callers(self):
        """This process's sockets that lead to the host."""
        return [each for each in psutil.Process().net_connections() if each.raddr[1:] == (self.port,)]

    async def left_alone(self):
        async with asyncio.timeout(20):  # TLS would give up by itself after 30 s.
            while self.callers():  # noqa: ASYNC110
                await asyncio.sleep(0.02)


@asynccontextmanager
async def deaf_host(scheme="http", answer=b""):
    host, authority = DeafHost(answer), trustme.CA()
    own, trusting = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(own)
    authority.configure_trust(trusting)
    server = await asyncio.start_server(host.serve, "127.0.0.1", 0, ssl=own if scheme == "https" else None)
    host.port = server.sockets[0].getsockname()[1]
    url = f"{scheme}://127.0.0.1:{host.port}/"
    upstream = HttpTransport(url, name="It", network=NetworkPolicy.LOOPBACK, tls=trusting, direct=True)
    host.send = lambda size, timeout: upstream.send("POST", url, {}, bytes(size), timeout=timeout)
    try:
        async with asyncio.timeout(60):
            yield host
    finally:
        for writer in host.writers:
            writer.transport.abort()
        server.close()
        await upstream.close()


@pytest.mark.parametrize("size", [10, 64 * 1024, LARGE])
def test_a_host_that_never_reads_the_body_times_out_and_its_socket_is_freed(size):
    async def run():
        async with deaf_host() as host:
            with pytest.raises(GatewayError) as error:
                await host.send(size, timeout=0.2)
            assert (error.value.code, error.value.status) == ("provider_timeout", 504)
            await host.left_alone()

    uvloop.run(run())


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_send_that_is_cancelled_frees_its_socket(scheme):
    async def run():
        async with deaf_host(scheme) as host:
            sending = asyncio.create_task(host.send(LARGE, timeout=60))
            await host.heard.wait()
            assert len(host.callers()) == 1
            sending.cancel()
            await host.left_alone()

    uvloop.run(run())


def test_a_host_that_refuses_early_and_reads_no_more_does_not_keep_the_socket():
    async def run():
        async with deaf_host(answer=REFUSAL) as host:
            response = await host.send(LARGE, timeout=60)
            assert (response.status_code, await read_body(response)) == (413, b"{}")
            await host.left_alone()

    uvloop.run(run())
