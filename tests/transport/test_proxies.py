"""Which requests use a proxy, and how its failures are reported. The proxies here forward nothing."""

import os

import httpx
import pytest

from gateway.core.errors import ConfigError
from gateway.transport.proxy import proxy_for
from tests.harness.raw_server import RawServer, http_reply


@pytest.fixture(autouse=True)
def no_inherited_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("localhost,10.0.1.0/24", "10.0.1.5", "10.0.2.5"),
        ("10.0.1.7/24 , a.test", "10.0.1.5:8000", "110.0.1.5"),
        ("fd00::/8", "[fd00::5]", "[fc00::5]"),
        ("[fd00::5]", "[fd00::5]", "[fd00::6]"),
        ("*.Corp.test", "llm.corp.test", "llmcorp.test"),
        (".corp.test", "llm.corp.test", "corp.test.example"),
        ("llm.test:8443", "llm.test:8443", "llm.test"),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(httpx.URL(f"https://{direct}")) is None
    assert proxy_for(httpx.URL(f"https://{proxied}")).settings.url == "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("value", "words"),
    [
        *((f"http://me:{password}@proxy.test:3128", "%23") for password in ("pla#nted", "pla/nted", "123#planted")),
        ("socks5://me:planted@proxy.test", "SOCKS"),
        ("http://me:planted@proxy.test:port", "not a valid proxy URL"),
    ],
)
def test_a_wrong_proxy_url_is_explained(monkeypatch, value, words):
    monkeypatch.setenv("HTTPS_PROXY", value)
    with pytest.raises(ConfigError, match=f"HTTPS_PROXY.*{words}") as raised:
        proxy_for(httpx.URL("https://llm.test"))
    assert "nted" not in str(raised.value)


def behind(lab, monkeypatch, status, *, proxy="http://me:planted@", scheme="https"):
    server = lab.enter_context(RawServer(lambda _: http_reply(status=status)))
    monkeypatch.setenv(f"{scheme.upper()}_PROXY", proxy + server.address)
    keys = {"base_url": f"{scheme}://llm.test/v1", "allow_loopback": False, "network_policy_ref": "private-network"}
    return server, lab.site("openai-chat", profile=keys)[1]


@pytest.mark.clause("E4")
@pytest.mark.parametrize(
    ("scheme", "status", "ours", "tries"),
    [("https", 407, 424, 1), ("https", 403, 424, 1), ("http", 407, 424, 1), ("https", 503, 502, 3)],
)
def test_a_proxys_refusal_names_the_proxy_and_its_status(lab, monkeypatch, scheme, status, ours, tries):
    server, gateway = behind(lab, monkeypatch, status, scheme=scheme)
    answer = gateway.ask()
    assert (answer.http.status_code, len(server.requests)) == (ours, tries)
    assert f"proxy at {server.address}" in answer.error["message"]
    assert f"HTTP {status}" in answer.error["message"]
    assert "planted" not in answer.http.text


def test_a_clients_retries_do_not_repeat_a_failed_login(lab, monkeypatch):
    server, gateway = behind(lab, monkeypatch, 407)
    assert [gateway.ask().http.status_code for _ in range(3)] == [424] * 3
    assert len(server.requests) == 1


def test_https_for_a_plain_proxy_is_explained(lab, monkeypatch):
    server, gateway = behind(lab, monkeypatch, 200, proxy="https://")
    message = gateway.ask().error["message"]
    assert f"proxy at {server.address}" in message
    assert "start HTTPS_PROXY with http://" in message
