"""A gateway with no key serves its own user and root, and no other user of the machine."""

import errno
import http.client
import json
import os
import socket
import struct
import sys

import pytest

from gateway.server.middleware import local_users
from gateway.server.middleware.local_users import LocalUsers, find_socket_owner_uid
from tests.harness.office import OPERATOR_KEY, bearer, refusal

pytestmark = [pytest.mark.clause("X4"), pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells.")]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as another user.")

KEYLESS = {"GATEWAY_API_KEY": ""}
OTHER_USER = 54321
UPGRADE = {
    "connection": "Upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def socket_of(uid, family=socket.AF_INET):
    """A TCP socket that a process of that user has made."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if (child := os.fork()) == 0:
            try:
                os.setuid(uid)
                made = socket.socket(family)
                socket.send_fds(theirs, [b"."], [made.fileno()])
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        ours.settimeout(10)
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


def get(gateway, client, path="/v1/models", headers=None):
    """The status and the error code of one request. The connection is reset, so its port is free at once."""
    with client:
        client.settimeout(10)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.connect(("127.0.0.1", gateway.port))
        connection = http.client.HTTPConnection("localhost")
        connection.sock = client
        connection.request("GET", path, headers=headers or {})
        with connection.getresponse() as reply:
            return reply.status, json.load(reply)["error"]["code"] if reply.status >= 400 else None


@needs_root
@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [("/v1/files", {}, 200), ("/ui/status", {}, 200), ("/models", bearer("any"), 200), ("/responses", UPGRADE, 101)],
)
def test_another_user_is_refused_where_the_own_user_is_served(office, path, headers, status):
    _, gateway = office.site(variables=KEYLESS)

    assert get(gateway, socket_of(OTHER_USER), path, headers) == (403, "permission_denied")
    assert get(gateway, socket.socket(), path, headers) == (status, None)


@needs_root
@pytest.mark.parametrize(
    ("variables", "path", "headers"),
    [
        (KEYLESS, "/health", {}),
        ({**KEYLESS, "GATEWAY_ALLOW_NO_KEY": "true"}, "/models", {}),
        ({}, "/models", bearer(OPERATOR_KEY)),
    ],
    ids=["health", "everyone is allowed", "with a key"],
)
def test_another_user_is_served(office, variables, path, headers):
    _, gateway = office.site(variables=variables)

    assert get(gateway, socket_of(OTHER_USER), path, headers) == (200, None)


@needs_root
def test_a_port_that_the_own_user_had_does_not_admit_the_next_user(office):
    _, gateway = office.site(variables=KEYLESS)
    own, other = socket.socket(), socket_of(OTHER_USER)
    own.bind(("127.0.0.1", 0))
    address = own.getsockname()

    assert get(gateway, own) == (200, None)
    other.bind(address)
    assert get(gateway, other) == (403, "permission_denied")


@needs_root
@pytest.mark.parametrize(
    ("host", "dialled"), [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")]
)
@pytest.mark.parametrize(("uid", "trusted"), [(0, True), (1234, True), (OTHER_USER, False)])
def test_a_gateway_of_an_ordinary_user_trusts_that_user_and_root(monkeypatch, host, dialled, uid, trusted):
    def family(address):
        return socket.AF_INET6 if ":" in address else socket.AF_INET

    monkeypatch.setattr(os, "geteuid", lambda: 1234)
    with socket.create_server((host, 0), family=family(host)) as listener, socket_of(uid, family(dialled)) as client:
        server = listener.getsockname()[:2]
        client.connect((dialled, server[1]))

        assert LocalUsers().is_trusted((host, client.getsockname()[1]), server) is trusted


def test_a_socket_that_is_closed_or_only_listens_has_no_owner():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = listener.getsockname()
        with socket.create_connection(server) as client:
            accepted, address = listener.accept()
            client.shutdown(socket.SHUT_WR)
            assert find_socket_owner_uid(address, server) == os.geteuid()
        with accepted:
            assert find_socket_owner_uid(address, server) is None
        assert find_socket_owner_uid(server, ("127.0.0.1", 1)) is None


def test_the_owner_is_looked_up_once_for_a_connection(office, monkeypatch):
    _, gateway = office.site(variables=KEYLESS)
    lookups = []
    monkeypatch.setattr(
        local_users, "find_socket_owner_uid", lambda *ends: lookups.append(ends) or find_socket_owner_uid(*ends)
    )

    assert [gateway.ask().text for _ in range(3)] == ["Hello"] * 3
    assert len(lookups) == 1


def test_a_system_that_does_not_tell_the_owner_admits_nobody(office, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.EAFNOSUPPORT, "Address family not supported")

    _, gateway = office.site(variables=KEYLESS)
    monkeypatch.setattr(local_users, "find_socket_owner_uid", unsupported)

    answer = gateway.ask()
    assert refusal(answer) == (403, "permission_denied")
    assert "Address family not supported" in answer.error["message"]
    assert "GATEWAY_ALLOW_NO_KEY" in answer.error["message"]
