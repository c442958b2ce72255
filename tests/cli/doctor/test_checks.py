import asyncio
import base64
import socket
import ssl

import pytest
import trustme
from aiohttp import web

from gateway.cli.doctor import checks
from tests.harness.sites import ALIAS, ROUTES
from tests.simulators import Fault, Reply
from tests.simulators.gigachat import GigaChat
from tests.simulators.server import Server

STEPS = ["settings", "DNS", "TLS", "credential", "model list"]
WRONG_KEY = base64.b64encode(b"planted:wrong-secret").decode()

every_route = pytest.mark.parametrize("route", ROUTES)


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.file = str(tmp_path / "ca.pem")
    authority.cert_pem.write_to_path(authority.file)
    return authority


def server_tls(authority, name="127.0.0.1"):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    return context


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def assert_stops_at(run, step, *fragments):
    name, detail = run.failure()
    assert (name, run.code, run.report["ok"], run.report["matrices"]) == (step, 1, False, [])
    assert all(word in detail for word in fragments), detail
    assert {run.checks()[later] for later in STEPS[STEPS.index(step) + 1 :]} <= {"skipped"}


@every_route
def test_a_working_route_passes_each_check_in_order_and_spends_nothing(lab, doctor, authority, route):
    sim, profile = lab.profile(route, tls=server_tls(authority), profile={"ca_bundle_file": authority.file})
    run = doctor(lab.variables(profile), "--checks-only")
    assert list(run.checks().items()) == [(step, "pass") for step in STEPS]
    assert (run.code, sim.requests) == (0, [])
    head_requests = [exchange for exchange in sim.traffic if exchange.method == "HEAD"]
    assert head_requests and not any(
        sim.key in value for request in head_requests for value in request.headers.values()
    )


@every_route
@pytest.mark.clause("X5")
@pytest.mark.pitfall(30)
def test_a_wrong_key_is_reported_and_never_printed(lab, doctor, route):
    _, profile = lab.profile(route)
    variables = {**lab.variables(profile), profile["credential_env"]: WRONG_KEY}
    run, shown = doctor(variables), doctor(variables, text=True)
    assert_stops_at(run, "credential", "rejected", "key")
    assert WRONG_KEY not in run.out + run.err + shown.out + shown.err


def test_a_wrong_scope_is_reported_with_its_variable(lab, doctor):
    sim = lab.enter_context(GigaChat(scope="GIGACHAT_API_CORP"))
    run = doctor({**sim.env(), "GIGACHAT_SCOPE": "GIGACHAT_API_PERS"})
    assert_stops_at(run, "credential", "not for this scope", "GIGACHAT_SCOPE")


@every_route
@pytest.mark.pitfall(32)
def test_an_untrusted_certificate_is_reported_and_gets_no_request(lab, doctor, authority, route):
    sim, profile = lab.profile(route, tls=server_tls(authority))
    assert_stops_at(doctor(lab.variables(profile)), "TLS", "not trusted", "ca_bundle_file")
    assert sim.traffic == []


def test_a_certificate_for_another_host_is_reported(lab, doctor, authority):
    sim = lab.enter_context(GigaChat(tls=server_tls(authority, "other.test")))
    assert_stops_at(doctor({**sim.env(), "GIGACHAT_CA_BUNDLE_FILE": authority.file}), "TLS", "mismatch", "URL")


def test_unverified_tls_is_a_warning(lab, doctor, authority):
    sim = lab.enter_context(GigaChat(tls=server_tls(authority)))
    run = doctor({**sim.env(), "GIGACHAT_VERIFY_SSL_CERTS": "false"}, "--checks-only")
    assert (run.code, run.checks()["TLS"], run.checks()["model list"]) == (0, "warning", "pass")


@every_route
def test_an_unreachable_host_is_reported(lab, doctor, closed_port, route):
    _, profile = lab.profile(route, profile={"base_url": f"https://127.0.0.1:{closed_port}/v1"})
    assert_stops_at(doctor(lab.variables(profile)), "TLS", "at 127.0.0.1:", "cannot be reached", "Check the URL")


def test_an_unreachable_token_service_is_reported_separately_from_the_api(lab, doctor, closed_port):
    sim = lab.enter_context(GigaChat())
    run = doctor({**sim.env(), "GIGACHAT_AUTH_URL": f"http://127.0.0.1:{closed_port}/oauth"})
    assert_stops_at(run, "TLS", "token service", "cannot be reached")


def test_the_token_service_is_not_contacted_if_a_token_is_given(lab, doctor):
    sim = lab.enter_context(GigaChat())
    variables = {**sim.env(), "GIGACHAT_CREDENTIALS": "", "GIGACHAT_ACCESS_TOKEN": sim.issue_token()}
    assert (doctor(variables, "--checks-only").code, sim.oauth_calls) == (0, 0)


def test_a_check_times_out_if_the_provider_does_not_answer(lab, doctor, monkeypatch):
    monkeypatch.setattr(checks, "TIMEOUT", 1)
    sim = lab.enter_context(GigaChat())
    sim.disturb("/models", Reply(delay=60))
    assert_stops_at(doctor(sim.env()), "credential", "No answer")


def variables_with_host_name(lab, **keys):
    _, profile = lab.profile("gigachat-v1")
    urls = {"base_url": "https://provider.test/v1", "auth_url": "https://provider.test/api/v2/oauth"}
    return lab.variables({**profile, **urls, "allow_loopback": False, **keys})


def test_a_name_that_does_not_resolve_is_reported(lab, doctor):
    assert_stops_at(doctor(variables_with_host_name(lab)), "DNS", "provider.test does not resolve")


@pytest.mark.clause("X2")
@pytest.mark.parametrize("address", ["127.0.0.1", "10.0.0.7"])
def test_no_connection_is_opened_where_the_network_policy_forbids(lab, doctor, dns_table, monkeypatch, address):
    variables, dns_table["provider.test"], connected_to = variables_with_host_name(lab), address, []
    monkeypatch.setattr(socket.socket, "connect", lambda _, peer: connected_to.append(peer))
    assert_stops_at(doctor(variables), "DNS", "network policy", "private-network")
    assert connected_to == []


def tunnel_to(port, request_heads):
    """A proxy that forwards every CONNECT to one loopback port."""

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        request_heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, upstream_writer), copy(upstream_reader, writer), return_exceptions=True)

    listener = socket.create_server(("127.0.0.1", 0))
    app = web.Application()
    app.on_startup.append(lambda _: asyncio.start_server(serve, sock=listener))
    return listener, Server(app, 0, None)


def test_behind_a_proxy_the_host_is_reached_through_it_and_its_password_stays_hidden(lab, doctor, authority):
    sim, request_heads = lab.enter_context(GigaChat(tls=server_tls(authority, "provider.test"))), []
    listener, proxy = tunnel_to(int(sim.origin.rpartition(":")[2]), request_heads)
    lab.enter_context(listener)
    lab.callback(proxy.stop)
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    variables = {
        **variables_with_host_name(lab, ca_bundle_file=authority.file),
        "HTTPS_PROXY": f"http://me:planted@{address}",
    }
    run = doctor(variables, "--checks-only")
    assert set(run.checks().values()) == {"pass"}
    assert request_heads and all(head.startswith("CONNECT provider.test:443") for head in request_heads)
    assert f"proxy at {address}" in run.out and "planted" not in run.out + run.err


def test_a_proxy_that_fails_is_reported_instead_of_the_host(lab, doctor, closed_port):
    variables = variables_with_host_name(lab)
    run = doctor({**variables, "HTTPS_PROXY": "http://proxy.test:3128"})
    assert_stops_at(run, "DNS", "The proxy proxy.test does not resolve", "HTTPS_PROXY")
    run = doctor({**variables, "HTTPS_PROXY": f"http://127.0.0.1:{closed_port}"})
    assert_stops_at(run, "TLS", "cannot be reached", f"proxy at 127.0.0.1:{closed_port}")


def test_with_no_credential_the_variable_is_reported_and_nothing_is_contacted(lab, doctor):
    sim = lab.enter_context(GigaChat())
    assert_stops_at(doctor({**sim.env(), "GIGACHAT_CREDENTIALS": ""}), "settings", "GIGACHAT_CREDENTIALS")
    assert sim.traffic == []


def test_a_variable_that_is_not_set_stops_only_its_own_route(lab, doctor):
    sims, profiles = zip(*(lab.profile("gigachat-v1", alias=alias) for alias in "abc"), strict=True)
    variables = {**lab.variables(*profiles), "KEY_0": "", "KEY_2": ""}
    run = doctor(variables)
    for index in (0, 2):
        step, detail = run.failure(index)
        assert step == "settings" and f"KEY_{index} is not set" in detail and variables["GATEWAY_CONFIG"] in detail
        assert sims[index].traffic == []
    assert (run.code, run.aliases) == (1, ["b"])


@pytest.mark.parametrize(
    ("variables", "fragments"),
    [
        ({"GIGACHAT_SCOPE": "PERS"}, "GIGACHAT_SCOPE must be one of"),
        ({"GIGACHAT_CA_BUNDLE_FILE": "absent.pem"}, "absent.pem cannot be read"),
        ({"GATEWAY_PORT": "eighty"}, "GATEWAY_PORT must be"),
        ({"GATEWAY_CONFIG": "absent.yaml"}, "absent.yaml cannot be read"),
    ],
)
def test_settings_that_do_not_load_are_the_first_failure(lab, doctor, variables, fragments):
    sim = lab.enter_context(GigaChat())
    run = doctor({**sim.env(), **variables})
    assert (run.code, run.failure()[0]) == (1, "settings") and fragments in run.failure()[1]


def test_a_default_model_that_the_account_lacks_fails_with_the_closest_name(lab, doctor):
    sim = lab.enter_context(GigaChat())
    run = doctor({**sim.env(), "GIGACHAT_MODEL": "GigaChat-2-Mux"})
    assert_stops_at(run, "model list", "closest name is GigaChat-2-Max", "GIGACHAT_MODEL")


def test_an_unlisted_upstream_model_is_a_warning_and_is_still_tested(lab, doctor):
    sim, profile = lab.profile("gigachat-v2", model="GigaChat-9")
    run = doctor(lab.variables(profile))
    assert (run.checks()["model list"], run.code, len(sim.requests)) == ("warning", 1, 1)
    assert [cell["verdict"] for cell in run.cells(1)] == ["error", "skipped"] and "No such model" in run.detail(1)


def test_a_server_with_no_model_list_fails_but_a_requested_alias_is_still_tested(lab, doctor):
    sim, profile = lab.profile("gigachat-v1")
    sim.disturb("/models", Fault.status(404), Fault.status(404))
    assert_stops_at(doctor(lab.variables(profile)), "model list", "base URL")
    run = doctor(lab.variables(profile), "--model", ALIAS)
    assert (run.code, run.checks()["credential"], run.verdict(1)) == (1, "skipped", "pass")
