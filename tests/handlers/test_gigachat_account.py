"""Tokens, the queue and TLS."""

import asyncio
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import trustme

from gateway.core.errors import ConfigError, GatewayError
from gateway.transport.concurrency import ConcurrencyLimiter
from tests.harness.gateway import eventually
from tests.simulators import Fault, Reply
from tests.simulators.gigachat import GigaChat

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall


def at_once(gateway, count):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda number: gateway.stream(str(number)), range(count)))


@clause("G1", "G10")
@pitfall(32)
@pytest.mark.parametrize(("scope", "allowed"), [("GIGACHAT_API_PERS", 1), ("GIGACHAT_API_CORP", 10)])
def test_twenty_first_requests_make_one_oauth_call_and_see_no_429(lab, scope, allowed):
    sim = lab.enter_context(GigaChat(scope=scope))
    sim.disturb("/oauth", Reply(delay=0.2))
    sim.brain = lambda seen: Reply(seen.text, delay=0.02)
    answers = at_once(lab.gateway({**sim.env(), "GIGACHAT_MAX_RETRIES": "0"}, model=sim.model), 20)
    assert [answer.text for answer in answers] == [str(number) for number in range(20)]
    assert (sim.oauth_calls, sim.refusals) == (1, [])
    assert sim.peak_in_flight <= allowed


@clause("G1")
@pitfall(32)
def test_an_expired_token_is_renewed_once_for_all(lab):
    sim, gateway = lab.built_in(scope="GIGACHAT_API_B2B")
    sim.expire_tokens()
    assert {answer.status for answer in at_once(gateway, 8)} == {"completed"}
    assert sim.oauth_calls == 2
    sim.script(*[Fault.status(401)] * 3)
    assert gateway.ask().error["code"] == "credential_unavailable"
    assert sim.oauth_calls == 3


@clause("G1")
def test_a_token_is_renewed_five_minutes_early_and_is_still_used_during_an_outage(lab, monkeypatch):
    sim, gateway = lab.built_in()
    now = time.time()

    def calls_after(seconds):
        shifted = SimpleNamespace(time=lambda: now + seconds, monotonic=lambda: now + seconds)
        monkeypatch.setattr("gateway.handlers.auth.gigachat.time", shifted)
        assert gateway.ask().status == "completed"
        eventually(lambda: not gateway.pipeline.routes.all[0].handler.auth._renewal)
        return sim.oauth_calls

    assert calls_after(24 * 60) == 1
    sim.disturb("/oauth", Fault.status(500))
    assert calls_after(26 * 60) == 2
    assert calls_after(27 * 60) == 3


@clause("G1")
def test_a_silent_token_service_does_not_delay_a_request_with_a_valid_token(lab):
    sim, gateway = lab.built_in({"GIGACHAT_TOKEN_EXPIRY_BUFFER_MS": str(1799_000)})
    sim.disturb("/oauth", Reply(delay=600))
    eventually(lambda: gateway.ask().status == "completed" and sim.oauth_calls == 2)
    assert gateway.ask().status == "completed"
    assert [request.status for request in sim.traffic if "oauth" in request.path] == [200, None]


@pytest.mark.parametrize("way", ["token", "password", "spent token and key"])
def test_each_kind_of_credential_works(lab, way):
    sim = lab.enter_context(GigaChat())
    given = {
        "token": {"GIGACHAT_CREDENTIALS": "", "GIGACHAT_ACCESS_TOKEN": sim.issue_token()},
        "password": {
            "GIGACHAT_CREDENTIALS": "",
            "gigachat_user": f" {sim.user}",
            "GIGACHAT_PASSWORD": f"{sim.password}\r",
        },
        "spent token and key": {"GIGACHAT_ACCESS_TOKEN": "spent"},
    }
    assert lab.gateway({**sim.env(), **given[way]}).ask(model=sim.model).status == "completed"
    assert sim.oauth_calls == (way != "token")


@clause("E2", "E4")
@pytest.mark.parametrize(
    ("variables", "cure"),
    [
        ({"GIGACHAT_CREDENTIALS": "cGxhbnRlZDpwbGFudGVk"}, "whole authorization key"),
        ({"GIGACHAT_SCOPE": "gigachat_api_corp"}, "GIGACHAT_SCOPE"),
        ({"GIGACHAT_CREDENTIALS": "cGxhbnRl\nZDpwbGFudGVk"}, "on one line"),
        ({"GIGACHAT_CREDENTIALS": "", "GIGACHAT_ACCESS_TOKEN": "cGxhbnRl"}, "expired"),
    ],
)
def test_the_error_for_a_wrong_credential_says_how_to_fix_it(lab, variables, cure):
    sim, gateway = lab.built_in(variables)
    for answer in at_once(gateway, 12):
        assert (answer.http.status_code, answer.error["code"]) == (424, "credential_unavailable")
        assert cure in answer.error["message"]
        assert "cGxhbnRl" not in answer.http.text
    assert 429 not in [request.status for request in sim.traffic]


@clause("G10")
def test_the_queue_is_fair_and_bounded():
    async def scenario():
        queue, order = ConcurrencyLimiter(1, max_waiting=3), []

        async def visit(name):
            await queue.acquire()
            order.append(name)
            await asyncio.sleep(0)
            queue.release()

        await queue.acquire()
        waiters = [asyncio.create_task(visit(name)) for name in "abc"]
        await asyncio.sleep(0)
        with pytest.raises(GatewayError) as full:
            await queue.acquire()
        waiters[1].cancel()
        queue.release()
        await asyncio.gather(*waiters, return_exceptions=True)
        return order, full.value, (queue.running, queue.waiting)

    order, error, counts = asyncio.run(scenario())
    assert (order, counts) == (["a", "c"], (0, 0))
    assert (error.code, error.status, error.headers()) == ("rate_limit_exceeded", 429, {"retry-after": "5"})


@clause("G10")
def test_max_connections_overrides_the_scope(lab):
    sim, gateway = lab.built_in({"GIGACHAT_MAX_CONNECTIONS": "3"}, concurrency=3)
    sim.brain = lambda seen: Reply("So", fault=Fault.stall())
    for _ in range(4):
        lab.enter_context(gateway.dial())
    eventually(lambda: (sim.in_flight, gateway.pipeline.routes.all[0].handler.queue.waiting) == (3, 1))
    assert sim.refusals == []


@pytest.fixture
def private_tls(tmp_path):
    """A server context under a CA that nobody trusts, and the files of that CA and of a client."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    client = authority.issue_cert("client.invalid")
    files = {"CA_BUNDLE": authority.cert_pem, "CERT": client.cert_chain_pems[0], "KEY": client.private_key_pem}
    for name, blob in files.items():
        blob.write_to_path(tmp_path / name)
    return context, {f"GIGACHAT_{name}_FILE": str(tmp_path / name) for name in files}


@clause("G11", "E4")
@pitfall(32)
def test_an_untrusted_root_is_recognised_and_a_custom_ca_stays_on_its_route(lab, private_tls):
    context, files = private_tls
    trusting = {"GIGACHAT_CA_BUNDLE_FILE": files["GIGACHAT_CA_BUNDLE_FILE"]}
    assert lab.built_in(trusting, tls=context)[1].ask().status == "completed"
    assert lab.built_in({"GIGACHAT_VERIFY_SSL_CERTS": "False"}, tls=context)[1].ask().status == "completed"
    sim, gateway = lab.built_in(tls=context)
    answer = gateway.ask()
    assert (answer.http.status_code, answer.error["code"], sim.traffic) == (424, "provider_failure", [])
    assert all(
        words in answer.error["message"]
        for words in ("Russian Trusted Root CA", "gosuslugi.ru/crt", "GIGACHAT_CA_BUNDLE_FILE")
    )


@clause("G11")
@pitfall(32)
@pytest.mark.parametrize("key", [True, False], ids=["beside a key", "alone"])
def test_a_client_certificate_goes_to_the_token_service_and_the_api(lab, private_tls, key):
    context, files = private_tls
    context.verify_mode = ssl.CERT_REQUIRED
    sim, gateway = lab.built_in(files if key else {**files, "GIGACHAT_CREDENTIALS": ""}, tls=context)
    assert gateway.ask().status == "completed"
    assert sim.oauth_calls == key


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("GIGACHAT_CA_BUNDLE_FILE", "missing.pem", "cannot be read"),
        ("GIGACHAT_CA_BUNDLE_FILE", __file__, "no PEM certificate"),
        ("GIGACHAT_CERT_FILE", __file__, "not PEM"),
        ("GIGACHAT_BASE_URL", "api.giga.chat", "must be a URL"),
        ("GIGACHAT_AUTH_URL", "https://user:planted@host/", "must be a URL"),
        ("GIGACHAT_TIMEOUT", "1,5", "must be a number"),
        ("GIGACHAT_MAX_CONNECTIONS", "0", "1 or more"),
        ("GIGACHAT_SCOPE", "PERS", "must be one of"),
        ("GIGACHAT_VERIFY_SSL_CERTS", "maybe", "true or false"),
    ],
)
def test_a_bad_variable_stops_the_start_with_its_cause(lab, name, value, cause):
    with pytest.raises(ConfigError, match=cause) as error:
        lab.gateway({name: value})
    assert "planted" not in str(error.value)
