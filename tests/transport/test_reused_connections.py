"""Connections to a provider are reused, and carry nothing of their last request into the next."""

import asyncio
import http.client
import json
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import uvloop

from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import NetworkPolicy
from gateway.transport.base import read_body
from gateway.transport.http import HttpTransport
from gateway.transport.tls import default_context

TIMEOUT = 0.5


# The two large bodies make the connection pause for a slow reader.
@pytest.mark.parametrize(("size", "count"), [(530_000, 1), (65536, 9), (1, 20_000)])
def test_idle_time_in_the_pool_does_not_count_towards_the_read_timeout(size, count):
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
            upstream = HttpTransport(url, name="It", network=NetworkPolicy.LOOPBACK, tls=default_context())
            try:
                first = await upstream.send("POST", url, {}, None, timeout=TIMEOUT)
                await asyncio.sleep(0.1)
                assert len(await read_body(first)) == size * count
                await asyncio.sleep(TIMEOUT + 0.1)
                assert len(await read_body(await upstream.send("POST", url, {}, None, timeout=30))) == size * count
                with pytest.raises(GatewayError) as raised:
                    await upstream.send("POST", f"{url}/silent", {}, None, timeout=0.05)
                assert raised.value.code is ErrorCode.PROVIDER_TIMEOUT
            finally:
                await upstream.close()

    uvloop.run(scene())
    assert len(connections) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_640_requests_from_32_clients_use_at_most_64_connections(lab, stream):
    chunk = {"choices": [{"delta": {"content": "Hello"}, "finish_reason": "stop"}]}
    body = b"data: %s\n\ndata: [DONE]\n\n" % json.dumps(chunk).encode()
    # One write, so that the whole reply arrives together with its headers.
    reply = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
    connections = []

    class Provider(socketserver.StreamRequestHandler):
        def handle(self):
            connections.append(self.client_address)
            while self.rfile.readline():
                self.rfile.read(int(http.client.parse_headers(self.rfile)["content-length"]))
                self.wfile.write(reply)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    server = lab.enter_context(Server(("127.0.0.1", 0), Provider))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    lab.callback(server.shutdown)
    _, gateway = lab.site("openai-chat", profile={"base_url": f"http://127.0.0.1:{server.server_address[1]}/v1"})

    def client(_):
        replies = [gateway.http.post("/responses", json=gateway.body(stream=stream, store=False)) for _ in range(20)]
        return sum(each.status_code == 200 and '"completed"' in each.text for each in replies)

    with ThreadPoolExecutor(32) as clients:
        assert sum(clients.map(client, range(32))) == 640
    assert len(connections) <= 64
