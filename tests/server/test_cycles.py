"""A request leaves no reference cycle. A cycle would keep its body and its reply until the garbage collector runs."""

import gc
import json
import tracemalloc
from contextlib import contextmanager

import pytest

from tests.harness import samples
from tests.harness.gateway import eventually
from tests.harness.sites import ROUTES
from tests.simulators import Call, Fault, Reply
from tests.stateful.helpers import ended, socket_to
from tests.stateful.test_idempotency import BODIES

REPLY = Reply("So", reasoning="Hm", calls=[Call("weather", {"city": "Omsk"})])
# tenacity's own objects form a cycle that refers to these. They are small, and hold no part of the request.
KEPT_BY_TENACITY = {"_RetryPolicy", "Attempts", "Attempt"}


@contextmanager
def types_left_in_cycles():
    left = set()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        yield left
        gc.collect()
        left |= {type(each).__qualname__ for each in gc.garbage if str(type(each).__module__).startswith("gateway.")}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.mark.parametrize("route", ROUTES)
def test_an_answered_request_leaves_no_cycle(lab, route):
    sim, gateway = lab.site(route)
    with types_left_in_cycles() as left:
        for kind, (path, body) in BODIES.items():
            for stream in (False, True):
                for headers in ({}, {"Idempotency-Key": f"{kind} {stream}"}):
                    sent = {**gateway.defaults, **body, "stream": stream}
                    assert gateway.http.post(path, json=sent, headers=headers).status_code == 200
        sim.script(REPLY)
        assert gateway.ask(tools=[samples.WEATHER]).output[-1]["type"] == "function_call"
        with socket_to(gateway) as socket:
            assert socket.ask().status == "completed"
        job = gateway.http.post("/responses", json={**gateway.defaults, "input": "Hi", "background": True})
        assert ended(gateway, job.json()["id"])["status"] == "completed"
        assert gateway.ask().status == "completed"
    assert left == set()


FAULTS = {
    "rejected": Fault.status(400),
    "rate limit": Fault.status(429),
    "outage": Fault.status(500),
    "cut": Fault.cut(after=1),
    "malformed": Fault.malformed(after=1),
    "no terminal event": Fault.no_terminal(),
    "timeout": Fault.stall(after=1),
}


@pytest.mark.parametrize("route", ["gigachat-v1", "anthropic"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_request_that_fails_at_the_provider_leaves_no_cycle(lab, route, fault):
    sim, gateway = lab.site(route, profile={"timeout": 0.1} if fault == "timeout" else {})
    sim.brain = lambda _: Reply(["a", "b", "c"], fault=FAULTS[fault])
    with types_left_in_cycles() as left:
        for kind, (path, body) in BODIES.items():
            for stream in (False, True):
                for headers in ({}, {"Idempotency-Key": f"{kind} {stream}"}):
                    sent = {**gateway.defaults, **body, "stream": stream}
                    reply = gateway.http.post(path, json=sent, headers=headers)
                    assert reply.status_code != 200 or '"error":{' in reply.text, kind
        assert gateway.http.get("/health").status_code == 200
    assert left <= KEPT_BY_TENACITY


@pytest.mark.parametrize("fields", [{"no_such_field": 1}, {"model": "absent"}, {"previous_response_id": "resp_absent"}])
def test_a_refused_body_is_freed_with_the_reply_while_the_connection_stays_open(lab, fields):
    _, gateway = lab.site("gigachat-v1")
    size = 10_000_000
    body = json.dumps({**gateway.defaults, "input": "x" * size, **fields}).encode()
    gc.disable()
    tracemalloc.start()
    try:
        assert gateway.http.post("/responses", content=body).status_code in (400, 404)
        eventually(lambda: tracemalloc.get_traced_memory()[0] < size / 2, 2)
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("status", [401, 429])
def test_a_request_that_succeeds_on_a_retry_leaves_no_cycle(lab, status):
    sim, gateway = lab.site("gigachat-v1")
    with types_left_in_cycles() as left:
        sim.script(Fault.status(status))
        assert (gateway.ask().status, len(sim.requests)) == ("completed", 2)
        assert gateway.http.get("/health").status_code == 200
    assert left <= KEPT_BY_TENACITY


def test_a_client_that_disconnects_leaves_no_cycle(lab):
    sim, gateway = lab.site("gigachat-v1")
    with types_left_in_cycles() as left:
        sim.script(Reply("So far", fault=Fault.stall()))
        with gateway.http.stream("POST", "/responses", json={**gateway.defaults, "input": "Hi", "stream": True}):
            pass
        eventually(lambda: sim.requests[0].closed_at)
        assert gateway.ask().status == "completed"
    assert left == set()


def test_a_failed_websocket_turn_or_background_job_leaves_no_cycle(lab):
    sim, gateway = lab.site("gigachat-v1")
    with types_left_in_cycles() as left:
        sim.script(Fault.status(400), Fault.status(400))
        with socket_to(gateway) as socket:
            assert "error" in socket.ask()
        job = gateway.http.post("/responses", json={**gateway.defaults, "input": "Hi", "background": True})
        assert ended(gateway, job.json()["id"])["status"] == "failed"
        assert gateway.ask().status == "completed"
    assert left <= KEPT_BY_TENACITY
