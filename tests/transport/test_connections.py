"""TLS connections, direct and through a proxy's tunnel, on both event loops."""

import asyncio
import base64
import os
import socket
import ssl
import sys
from contextlib import asynccontextmanager, suppress

import psutil
import pytest
import trustme
import uvloop

from gateway.core.errors import GatewayError
from gateway.core.profile import NetworkPolicy
from gateway.transport import proxy as proxy_module
from gateway.transport.base import read_body
from gateway.transport.http import HttpTransport
from tests.harness.web import fake_resolver

AUTHORITY = trustme.CA()
CERTIFICATE = AUTHORITY.issue_cert("127.0.0.1", "provider.invalid")
SERVING, TRUSTING = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
CERTIFICATE.configure_cert(SERVING)
AUTHORITY.configure_trust(TRUSTING)

pytestmark = pytest.mark.parametrize("run", [uvloop.run, asyncio.run], ids=["uvloop", "asyncio"])
any_way = pytest.mark.parametrize("proxy", [None, "http", "https"])


@pytest.fixture(autouse=True)
def loopback_may_use_a_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(proxy_module, "is_loopback", lambda host: False)


def answer(body):
    async def serve(reader, writer):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))

    return serve


class Network:
    def __init__(self):
        self.servers, self.writers, self.tasks, self.connects = [], [], [], []

    async def listen(self, serve, tls=SERVING):
        async def accept(reader, writer):
            self.writers.append(writer)
            self.tasks.append(asyncio.current_task())
            with suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
                await serve(reader, writer)

        self.servers.append(await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls))
        return self.servers[-1].sockets[0].getsockname()[1]

    async def tunnel(self, reader, writer):
        self.connects.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers.append(far_writer)
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async def send(self, body=None):
        return await self.upstream.send("POST", self.url, {}, body, timeout=20)

    async def wait_until_no_socket_is_open(self):
        while any(each.raddr[1:] == (self.first_port,) for each in psutil.Process().net_connections()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def copy(reader, writer):
    with suppress(OSError):
        while (data := await reader.read(2**20)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
    writer.close()


@asynccontextmanager
async def network(serve, proxy, login=""):
    """`serve` is a coroutine function, or the port of a host that already listens."""
    it = Network()
    it.port = it.first_port = serve if isinstance(serve, int) else await it.listen(serve)
    it.url = f"https://127.0.0.1:{it.port}/"
    with pytest.MonkeyPatch.context() as patch:
        if proxy:
            it.first_port = await it.listen(it.tunnel, SERVING if proxy == "https" else None)
            patch.setenv("HTTPS_PROXY", f"{proxy}://{login}127.0.0.1:{it.first_port}")
        it.upstream = HttpTransport(it.url, name="It", network=NetworkPolicy.LOOPBACK, tls=TRUSTING)
    try:
        async with asyncio.timeout(25):  # TLS would give up by itself after 30 s.
            yield it
    finally:
        await it.upstream.close()
        for server in it.servers:
            server.close()
        for task in it.tasks:
            task.cancel()
        for writer in it.writers:
            with suppress(AttributeError):  # asyncio's TLS transport raises it after `close`.
                writer.transport.abort()
        await asyncio.gather(*it.tasks)


@asynccontextmanager
async def blocking_host(serve):
    """Serves one connection on a thread. Unlike asyncio, a blocking socket can close at any point of TLS."""

    def accept():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.settimeout(25)
            serve(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(25)
        serving = asyncio.create_task(asyncio.to_thread(accept))
        yield listener.getsockname()[1]
        await serving


@any_way
@pytest.mark.parametrize("close_notify", [True, False])
@pytest.mark.parametrize("size", [300_000, 700_000, 1_000_000, 3_000_000])
def test_a_close_while_reading_is_paused_loses_no_bytes(run, proxy, close_notify, size):
    def serve(connection):
        with SERVING.wrap_socket(connection, server_side=True) as secure:
            secure.recv(4096)
            secure.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (size, bytes(size)))
            if close_notify:
                secure.setblocking(False)  # It does not wait for the client's own close_notify.
                secure.unwrap()

    async def scene():
        async with blocking_host(serve) as port, network(port, proxy) as it:
            response = await it.send()
            await asyncio.sleep(0.05)
            assert len(await read_body(response)) == size

    run(scene())


@any_way
def test_a_connection_with_unsent_bytes_is_not_kept(run, proxy):
    async def refuse(reader, writer):
        await reader.read(1)
        writer.transport.pause_reading()
        writer.write(b"HTTP/1.1 413 Too Large\r\ncontent-length: 2\r\n\r\n{}")

    async def scene():
        async with network(refuse, proxy) as it:
            assert await read_body(await it.send(bytes(48 * 2**20))) == b"{}"
            await it.wait_until_no_socket_is_open()
            assert (await it.send()).status_code == 413

    run(scene())


@any_way
def test_a_missing_client_certificate_is_a_tls_failure(run, proxy):
    if (run, proxy) == (asyncio.run, "https") and sys.version_info < (3, 12, 2):
        pytest.skip("Older releases of asyncio lose an error of TLS within TLS.")
    demanding = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    demanding.verify_mode, demanding.minimum_version = ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_3
    CERTIFICATE.configure_cert(demanding)

    def serve(connection):
        with connection.dup() as kept:  # A close with unread bytes would be a reset, which can overtake the alert.
            with suppress(ssl.SSLError):
                demanding.wrap_socket(connection, server_side=True)
            while kept.recv(4096):
                pass

    async def scene():
        async with blocking_host(serve) as port, network(port, proxy) as it:
            with pytest.raises(GatewayError, match="requires a client certificate"):
                await it.send()

    run(scene())


@any_way
def test_a_send_that_is_cancelled_at_any_point_frees_its_socket(run, proxy):
    async def scene():
        async with network(answer(b"Hello"), proxy) as it:
            for steps in range(60):
                sending = asyncio.create_task(it.send())
                for _ in range(steps):
                    await asyncio.sleep(0)
                if not sending.cancel():
                    assert await read_body(sending.result()) == b"Hello"
                await asyncio.wait([sending])
                for pool in it.upstream._pools.values():
                    pool.close_idle_connections()
                    assert not pool.open
            await it.wait_until_no_socket_is_open()

    run(scene())


def test_the_next_address_is_tried_after_a_failed_handshake(run):
    async def scene():
        async def drop_the_first(reader, writer):
            if len(it.writers) == 1:
                writer.close()
                return
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", it.port)
            it.writers.append(far_writer)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

        async with network(answer(b"Hello"), None) as it:
            it.url = f"https://provider.invalid:{await it.listen(drop_the_first, None)}/"
            resolver = fake_resolver("127.0.0.1", "127.0.0.1")
            it.upstream = HttpTransport(
                it.url, name="It", network=NetworkPolicy.LOOPBACK, tls=TRUSTING, resolver=resolver
            )
            assert await read_body(await it.send()) == b"Hello"

    run(scene())


@pytest.mark.parametrize("proxy", ["http", "https"])
def test_a_tunnel_is_requested_once_with_a_user_agent_and_a_login_in_utf_8(run, proxy):
    async def scene():
        async with network(answer(b"Hello"), proxy, login="me:пароль%23@") as it:
            assert [await read_body(await it.send()) for _ in range(2)] == [b"Hello"] * 2
            return f"127.0.0.1:{it.port}", it.connects

    target, connects = run(scene())
    login = base64.b64encode("me:пароль#".encode()).decode()
    lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}", "user-agent: responses-gateway"]
    assert connects == ["\r\n".join([*lines, f"Proxy-Authorization: Basic {login}", "", ""]).encode()]
