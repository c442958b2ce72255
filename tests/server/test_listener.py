"""TLS, CORS, WebSocket refusals, and clients that stall."""

import json
import socket
import ssl
import sys
import time
from contextlib import suppress

import httpx
import pytest
import trustme
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from gateway.config.settings import read_settings
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.server.process.connections import MAX_HEADER_BYTES
from tests.harness.gateway import eventually
from tests.simulators import Reply

ORIGIN = "https://chat.example.com"


def issue_certificate(file):
    authority, client_context = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
    authority.configure_trust(client_context)
    return client_context


def test_the_listener_speaks_tls_and_sighup_renews_its_certificate(lab, serve):
    _, profile = lab.profile("gigachat-v1")
    file = lab.folder / "listener.pem"
    gateway = serve({**lab.variables(profile), "GATEWAY_TLS_CERT_FILE": str(file)}, verify=issue_certificate(file))
    assert gateway.url.startswith("https://")
    assert gateway.stream().status == "completed"
    renewed = issue_certificate(file)
    gateway.reload()
    assert httpx.get(f"{gateway.url}/health", verify=renewed, trust_env=False).status_code == 200
    file.write_text("not a certificate")
    gateway.reload()
    eventually(lambda: "the gateway keeps the old one" in gateway.log)
    assert httpx.get(f"{gateway.url}/health", verify=renewed, trust_env=False).status_code == 200


def test_a_certificate_that_cannot_be_used_stops_the_start(lab, start):
    _, profile = lab.profile("gigachat-v1")
    gateway = start({**lab.variables(profile), "GATEWAY_TLS_CERT_FILE": "absent.pem"}, "--port", "0")
    assert gateway.child.wait(60) == 1
    assert gateway.log.startswith("Error: The certificate absent.pem or its key cannot be read")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GATEWAY_TLS_KEY_FILE", "key.pem"),
        ("GATEWAY_CORS_ORIGINS", "chat.example.com"),
        ("GATEWAY_CORS_ORIGINS", "https://*.example.com"),
        ("GATEWAY_WORKERS", "0"),
        ("GATEWAY_WORKERS", "8090"),
        ("GATEWAY_GRACE_SECONDS", "30s"),
    ],
)
def test_the_error_for_an_invalid_setting_names_the_variable(name, value):
    with pytest.raises(ConfigError, match=name):
        read_settings(Environment({name: value}))


@pytest.mark.clause("X4")
def test_only_listed_pages_may_read_replies_and_errors(lab):
    _, gateway = lab.site("gigachat-v1", {"GATEWAY_API_KEY": "key", "GATEWAY_CORS_ORIGINS": f"{ORIGIN.upper()}/"})
    preflight_headers = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    for origin, status, allowed in ((ORIGIN, 200, ORIGIN), ("https://other.example.com", 400, None)):
        keyless = {"origin": origin, "authorization": ""}
        preflight = gateway.http.options("/responses", headers=keyless | preflight_headers)
        replies = [preflight, gateway.stream(headers={"origin": origin}).http, gateway.ask(headers=keyless).http]
        assert [reply.status_code for reply in replies] == [status, 200, 401]
        assert [reply.headers.get("access-control-allow-origin") for reply in replies] == [allowed] * 3
    assert "x-request-id" in replies[1].headers["access-control-expose-headers"]


@pytest.mark.clause("X4")
def test_with_no_key_even_a_wildcard_lets_no_page_spend_tokens(lab):
    sim, gateway = lab.site("gigachat-v1", {"GATEWAY_CORS_ORIGINS": "*"})
    assert gateway.ask(headers={"origin": ORIGIN}).http.status_code == 403
    assert not sim.requests


@pytest.mark.clause("E1")
def test_a_refused_websocket_gets_an_http_error_and_a_line_in_the_log(lab, serve):
    _, profile = lab.profile("gigachat-v1")
    gateway = serve({**lab.variables(profile), "GATEWAY_API_KEY": "key"})
    with pytest.raises(InvalidStatus) as refusal:
        connect(f"ws://127.0.0.1:{gateway.port}/v1/responses", proxy=None)
    reply = refusal.value.response
    assert (reply.status_code, json.loads(reply.body)["error"]["code"]) == (401, "invalid_api_key")
    assert gateway.line_of(reply)["status"] == 401
    gateway.stop()
    assert not [line for line in gateway.lines if line["level"] == "ERROR"]


def read_until_closed(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


@pytest.mark.clause("S10")
@pytest.mark.pitfall(31)
@pytest.mark.parametrize("headers", [{}, {"idempotency-key": "one"}])
def test_clients_that_stall_are_dropped_and_one_that_waits_for_the_model_is_not(lab, serve, headers):
    sim, profile = lab.profile("gigachat-v1")
    gateway = serve({**lab.variables(profile), "GATEWAY_CLIENT_TIMEOUT_SECONDS": "1"})

    def connect_and_send(data):
        connection = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
        connection.sendall(data)
        return connection

    head = b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\n"
    silent, partial_headers, partial_body = (
        connect_and_send(b""),
        connect_and_send(head),
        connect_and_send(head + b"content-length: 100\r\n\r\n{"),
    )
    sim.script(Reply(["x" * 50_000] * 1000))
    with gateway.dial(stream=True, headers=headers) as not_reading:
        assert not_reading.recv(12) == b"HTTP/1.1 200"
        # It waits in the queue for longer than the timeout, until the stalled client loses the only slot.
        assert gateway.ask().status == "completed"
    # Reading from the provider was paused, so its 50 MB were never in the gateway's memory.
    assert sim.requests[0].closed_at
    assert read_until_closed(silent) == b""
    for stalled in (partial_headers, partial_body):
        head, _, body = read_until_closed(stalled).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 408 ")
        assert "stalled" in json.loads(body)["error"]["message"]
    assert "stopped reading" in gateway.log


def test_endless_headers_and_trailers_are_refused_and_a_large_body_is_not(lab, serve):
    _, profile = lab.profile("gigachat-v1")
    gateway = serve(lab.variables(profile))
    head = b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\n"
    for count, start in enumerate((head, head + b"transfer-encoding: chunked\r\n\r\n1\r\n{\r\n0\r\n"), 1):
        with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as endless, suppress(ConnectionError):
            endless.sendall(start + b"x-endless: " + b"x" * 4_000_000)
        eventually(lambda count=count: gateway.log.count("headers are larger") == count)
    assert gateway.ask(client_metadata={"large": "x" * 4_000_000}).status == "completed"


def test_the_header_limit_is_exact_however_the_bytes_arrive(lab, serve):
    _, profile = lab.profile("gigachat-v1")
    gateway = serve(lab.variables(profile))
    start = b"GET /health HTTP/1.1\r\nhost: localhost\r\nx-filler: "
    for extra, status in ((0, b"200"), (1, b"431"), (4 * 1024, b"431"), (144 * 1024, b"431")):
        head = start.ljust(MAX_HEADER_BYTES + extra - 4, b"x") + b"\r\n\r\n"
        for step in (len(head), 50_000):
            with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as client:
                with suppress(ConnectionError):
                    for offset in range(0, len(head), step):
                        client.sendall(head[offset : offset + step])
                assert client.recv(12)[9:] == status


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells how many bytes were delivered")
def test_a_client_that_reads_slowly_and_steadily_is_served(lab, serve):
    sim, profile = lab.profile("gigachat-v1")
    gateway = serve({**lab.variables(profile), "GATEWAY_CLIENT_TIMEOUT_SECONDS": "2"})
    sim.script(Reply(["x" * 10_000] * 800))
    with gateway.dial(stream=True, store=False, headers={"connection": "close"}) as client:
        for _ in range(50):  # 200 KB a second, for more than twice the timeout.
            client.recv(20_000)
            time.sleep(0.1)
        assert b"event: response.completed" in b"".join(iter(lambda: client.recv(2**20), b""))
