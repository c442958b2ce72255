"""An answered request leaves no cycle. One would hold its body and its reply until the next full collection."""

import gc
from contextlib import contextmanager

import pytest

from tests.harness import samples
from tests.harness.sites import ROUTES
from tests.simulators import Call, Reply
from tests.stateful.helpers import ended, socket_to
from tests.stateful.test_idempotency import BODIES

REPLY = Reply("So", reasoning="Hm", calls=[Call("weather", {"city": "Omsk"})])


@contextmanager
def kinds_left_in_cycles():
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
    with kinds_left_in_cycles() as left:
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
