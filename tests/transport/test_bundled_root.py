"""The bundled root certificate. A test root replaces it, and a fake resolver sends every name to the simulator."""

import hashlib
import os
import ssl
from pathlib import Path

import pytest
import trustme

from gateway.transport import connector, tls
from gateway.transport.http import HttpTransport
from tests.harness.web import fake_resolver
from tests.simulators.gigachat import GigaChat

pytestmark = pytest.mark.clause("G11")

FINGERPRINT = "D2:6D:2D:02:31:B7:C3:9F:92:CC:73:85:12:BA:54:10:35:19:E4:40:5D:68:B5:BD:70:3E:97:88:CA:8E:CF:31"
SBER_HOSTS = ("api.giga.chat", "gigachat.devices.sberbank.ru", "ngw.devices.sberbank.ru")
OTHER_HOSTS = ("gigachat.test", "api.giga.chat.test", "other.api.giga.chat")


def test_the_bundled_file_holds_only_the_documented_root():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(tls.GIGACHAT_ROOT)
    [root] = context.get_ca_certs(binary_form=True)
    assert hashlib.sha256(root).digest().hex(":").upper() == FINGERPRINT
    assert FINGERPRINT in (Path(__file__).parents[2] / "docs/gigachat.md").read_text()


@pytest.fixture
def sim(lab, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(*SBER_HOSTS, *OTHER_HOSTS).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "root.pem")
    monkeypatch.setattr(tls, "GIGACHAT_ROOT", tmp_path / "root.pem")
    sim = lab.enter_context(GigaChat(tls=context))
    monkeypatch.setitem(HttpTransport.__init__.__kwdefaults__, "resolver", fake_resolver("127.0.0.1"))
    monkeypatch.setattr(connector, "_port_of", lambda url: int(sim.origin.rpartition(":")[2]))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return sim


def ask(lab, sim, **variables):
    return lab.gateway({"GIGACHAT_CREDENTIALS": sim.key, **variables}, model=sim.model).ask()


def test_the_default_hosts_need_no_setting(lab, sim):
    assert ask(lab, sim).status == "completed"
    assert {each.headers["host"] for each in sim.traffic} == {"api.giga.chat", "ngw.devices.sberbank.ru:9443"}


@pytest.mark.parametrize("host", [*SBER_HOSTS, *OTHER_HOSTS])
def test_the_root_is_trusted_only_for_sbers_hosts(lab, sim, host):
    answer = ask(lab, sim, GIGACHAT_BASE_URL=f"https://{host}/v1")
    assert answer.http.status_code == (200 if host in SBER_HOSTS else 424)
    assert len(sim.requests) == (host in SBER_HOSTS)


def test_the_root_can_be_turned_off_or_replaced(lab, sim, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    for variables in ({"GATEWAY_BUNDLED_ROOT": "false"}, {"GIGACHAT_CA_BUNDLE_FILE": str(tmp_path / "other.pem")}):
        assert "is not trusted" in ask(lab, sim, **variables).error["message"]
    assert sim.traffic == []


def test_the_root_is_not_added_to_the_context_that_other_routes_share(lab, sim):
    before = tls.default_context().cert_store_stats()
    assert ask(lab, sim).status == "completed"
    assert tls.default_context().cert_store_stats() == before
