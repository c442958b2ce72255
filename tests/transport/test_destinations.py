"""Where requests may go, and who may send them. Tests use fake resolvers and only their own sockets."""

import asyncio
import re
import socket
from ipaddress import ip_address

import aiohappyeyeballs
import pytest

from gateway.core.errors import ConfigError, GatewayError
from gateway.core.profile import NetworkPolicy
from gateway.core.settings import Settings
from gateway.server.process.listener import require_key_if_public
from gateway.transport.guard import is_address_permitted, parse_ip_address
from gateway.transport.http import HttpTransport
from gateway.transport.tls import default_context
from tests.harness.web import fake_resolver
from tests.simulators.gigachat import GigaChat

clause = pytest.mark.clause
PUBLIC, LOOPBACK, PRIVATE, TRUSTED = NetworkPolicy


@clause("X2")
@pytest.mark.parametrize(
    ("addresses", "networks"),
    [
        ("93.184.216.34 2606:4700::1111", {PUBLIC, PRIVATE, TRUSTED}),
        ("127.0.0.1 127.8.8.8 ::1 ::ffff:127.0.0.1 2002:7f00:1::", {LOOPBACK, TRUSTED}),
        ("10.0.0.1 192.168.1.1 172.16.0.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::a00:1", {PRIVATE, TRUSTED}),
        ("0.0.0.0 ::", {TRUSTED}),
        (
            "169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe fe80::1 fd00:ec2::254 100.100.100.200 224.0.0.1",
            set(),
        ),
    ],
)
def test_each_policy_permits_its_own_addresses(addresses, networks):
    for address in addresses.split():
        assert {
            network for network in NetworkPolicy if is_address_permitted(network, ip_address(address))
        } == networks, address


@clause("X2")
@pytest.mark.parametrize("host", ["127.1", "0x7f000001", "2130706433", "0177.0.0.1"])
def test_other_spellings_of_an_address_are_recognised(host):
    assert parse_ip_address(host) == ip_address("127.0.0.1")


@clause("X2")
@pytest.mark.parametrize("addresses", [["10.0.0.1"], ["93.184.216.34", "169.254.169.254"]])
def test_a_name_is_refused_if_any_of_its_addresses_is_forbidden(addresses, monkeypatch):
    monkeypatch.setattr(aiohappyeyeballs, "start_connection", None)  # Even if the guard failed, no socket would open.
    url, resolver = "http://provider.invalid", fake_resolver(*addresses)
    upstream = HttpTransport(url, name="It", network=PUBLIC, tls=default_context(), resolver=resolver, direct=True)
    with pytest.raises(GatewayError) as error:
        asyncio.run(upstream.send("GET", url, {}, None, timeout=9))
    assert (error.value.code, error.value.status) == ("destination_mismatch", 424)


@clause("X2")
@pytest.mark.parametrize("host", ["provider.invalid", "127.0.0.1"])
def test_the_address_is_checked_before_a_credential_is_sent(lab, host):
    sim = lab.enter_context(GigaChat())
    url = sim.base_url.replace("127.0.0.1", host) + "/models"

    async def status(network):
        resolver = fake_resolver("127.0.0.1")
        upstream = HttpTransport(url, name="It", network=network, tls=default_context(), resolver=resolver, direct=True)
        try:
            response = await upstream.send(
                "GET", url, {"authorization": f"Bearer {sim.issue_token()}"}, None, timeout=9
            )
            await response.close()
            return response.status_code
        except GatewayError as error:
            return error.code
        finally:
            await upstream.close()

    assert (asyncio.run(status(PUBLIC)), sim.traffic) == ("destination_mismatch", [])
    assert asyncio.run(status(LOOPBACK)) == 200


@clause("R8", "E2")
def test_the_error_names_an_unreachable_host(lab):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        _, gateway = lab.site("anthropic", profile={"base_url": f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"})
        answer = gateway.ask()
    assert (answer.http.status_code, answer.error["code"]) == (502, "provider_failure")
    assert re.search(r"at 127.0.0.1:\d+ cannot be reached", answer.error["message"])


@clause("X4")
def test_a_public_listener_needs_a_key_or_allow_no_key():
    assert Settings().host == "127.0.0.1"
    for host in ("0.0.0.0", "::", "gateway.invalid"):
        with pytest.raises(ConfigError, match="GATEWAY_ALLOW_NO_KEY"):
            require_key_if_public(Settings(host=host))
        require_key_if_public(Settings(host=host, api_key="k"))
        require_key_if_public(Settings(host=host, allow_no_key=True))


@clause("X4")
def test_without_a_key_no_web_page_can_spend_tokens(lab):
    sim, gateway = lab.built_in({"GATEWAY_ALLOWED_HOSTS": "Box.lan"})
    foreign = [{"host": "evil.invalid"}, {"host": "127.0.0.1.evil.invalid"}, {"host": "["}, {"origin": "null"}]
    for headers in (*foreign, {"origin": "https://evil.invalid"}, {"origin": "http://localhost:3000"}):
        assert gateway.ask(headers=headers).error["code"] == "permission_denied", headers
    assert sim.requests == []
    for headers in ({"host": "localhost:1"}, {"host": "[::1]:1"}, {"host": "box.lan"}, {"origin": gateway.origin}):
        assert gateway.ask(headers=headers).status == "completed"


@clause("X4")
def test_with_a_key_set_only_requests_that_send_it_are_served(lab):
    _, gateway = lab.built_in({"GATEWAY_API_KEY": "secret"})
    for wrong in ("", "Bearer secre", "Bearer secrets", "Basic secret", "secret"):
        answer = gateway.ask(headers={"authorization": wrong})
        assert (answer.http.status_code, answer.error["code"]) == (401, "invalid_api_key")
    for headers in (
        {"authorization": "bearer  secret"},
        {"authorization": "", "x-api-key": "secret"},
        {"host": "any.invalid"},
    ):
        assert gateway.ask(headers=headers).status == "completed"
    assert gateway.http.get("/health", headers={"authorization": ""}).json() == {"status": "ok"}
