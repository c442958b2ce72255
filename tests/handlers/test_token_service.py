"""GigaChat's token service fails, or the API rejects its tokens."""

import json
import time

import pytest

from tests.handlers.test_gigachat_account import at_once
from tests.harness.raw_server import RawServer, http_reply
from tests.simulators import Fault

pytestmark = pytest.mark.clause("G1")


def site(lab, answer, **keys):
    server = lab.enter_context(RawServer(answer))
    sim, gateway = lab.site("gigachat-v1", profile={"auth_url": f"http://{server.address}/oauth", **keys})
    return server, sim, gateway


def test_retry_after_is_one_pause_for_all(lab):
    server, _, gateway = site(lab, lambda _: http_reply(status=429, retry_after=60))
    for answer in (*at_once(gateway, 8), gateway.ask()):
        assert answer.http.status_code == 429
        assert 30 < int(answer.http.headers["retry-after"]) <= 60
        assert "token service" in answer.error["message"]
    assert len(server.requests) == 1


def test_the_queue_shares_the_retries_and_fails_together(lab, monkeypatch):
    monkeypatch.setattr("gateway.handlers.auth.gigachat._PAUSE_AFTER_FAILURE", 600)
    server, _, gateway = site(lab, lambda _: http_reply(status=503))
    assert {answer.http.status_code for answer in at_once(gateway, 8)} == {502}
    assert len(server.requests) == 3


def test_a_short_outage_costs_the_client_nothing(lab):
    sim, gateway = lab.site("gigachat-v1")
    sim.disturb("/oauth", Fault.status(503), Fault.status(429))
    assert (gateway.ask().status, sim.oauth_calls) == ("completed", 3)


def test_when_new_tokens_are_rejected_no_more_are_requested(lab):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(*[Fault.status(401)] * 7)
    for _ in range(6):
        message = gateway.ask().error["message"]
        assert "scope GIGACHAT_API_PERS" in message and "base URL" in message and "expired" not in message
    assert (gateway.ask().status, sim.oauth_calls) == ("completed", 2)


def trickle(_):
    yield b"HTTP/1.1 200 OK\r\ncontent-length: 10000\r\n\r\n"
    for _ in range(1000):
        time.sleep(0.05)
        yield b" "


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (trickle, "provider_timeout"),
        (lambda _: b"", "provider_timeout"),
        (lambda _: http_reply(b"<html>planted</html>"), "provider_protocol_error"),
        (lambda _: http_reply(b'{"access_token":7}'), "provider_protocol_error"),
        (lambda _: http_reply(b"{}"), "provider_protocol_error"),
        (lambda _: b"planted\r\n\r\n", "provider_protocol_error"),
        (lambda _: None, "provider_failure"),
    ],
)
def test_the_error_names_the_token_service(lab, answer, code):
    _, _, gateway = site(lab, answer, timeout=1)
    error = gateway.ask().error
    assert (error["code"], "token service" in error["message"], "planted" in error["message"]) == (code, True, False)


@pytest.mark.parametrize("expiry", [None, "tomorrow", "4102444800000", "inf", [], -1, 10**400])
def test_an_unreadable_expiry_counts_as_a_missing_one(lab, expiry):
    def answer(_):
        return http_reply(json.dumps({"access_token": sim.issue_token(), "expires_at": expiry}).encode())

    server, sim, gateway = site(lab, answer)
    assert [gateway.ask().status, gateway.ask().status, len(server.requests)] == ["completed", "completed", 1]
