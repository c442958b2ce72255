"""A client that disconnects cancels the provider's request, however its own request arrived."""

import json
import socket
import struct

import pytest

from tests.harness.gateway import eventually
from tests.server.test_listener import issue_certificate
from tests.simulators import Fault, Reply


@pytest.mark.parametrize("tls", [False, True])
def test_a_disconnect_is_noticed_after_a_large_or_a_pipelined_request(lab, serve, tls):
    sim, profile = lab.profile("gigachat-v1")
    file = lab.folder / "listener.pem"
    trusting = issue_certificate(file)
    variables = {"GATEWAY_TLS_CERT_FILE": str(file)} if tls else {}
    gateway = serve({**lab.variables(profile), **variables}, verify=trusting)
    health = b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"
    for before, size, reset in ((b"", 70_000, False), (b"", 2**21, False), (b"", 2**21, True), (health, 2**21, False)):
        sim.script(Reply("So", fault=Fault.stall()))
        body = json.dumps(gateway.body(client_metadata={"large": "x" * size})).encode()
        head = b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % len(body)
        client = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
        with trusting.wrap_socket(client, server_hostname="127.0.0.1") if tls else client as client:
            client.sendall(before + head + body)
            eventually(lambda: sim.in_flight)
            if reset:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        eventually(lambda: sim.requests[-1].closed_at and not sim.in_flight)
