"""Heartbeats, timeouts, client disconnects and gateway bugs during a stream."""

import time

import pytest

from gateway.protocols.responses.output import Message
from tests.harness.gateway import eventually
from tests.simulators import Fault, Reply

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall


@clause("S13")
@pitfall(25)
def test_heartbeats_are_real_events(lab):
    sim, gateway = lab.built_in({"GATEWAY_HEARTBEAT_SECONDS": "0.02"})
    sim.script(Reply("So", fault=Fault.stall()))
    with gateway.http.stream("POST", "/responses", json=gateway.body(stream=True)) as reply:
        names = (line for line in reply.iter_lines() if line.startswith("event: "))
        assert "event: response.output_text.delta" in names
        assert [next(names), next(names)] == ["event: response.in_progress"] * 2
        assert reply.headers["x-accel-buffering"] == "no"


@clause("S13")
def test_heartbeats_lose_no_text_and_keep_the_numbering(lab):
    sim, gateway = lab.built_in({"GATEWAY_HEARTBEAT_SECONDS": "0.01"})
    sim.script(Reply(list("abcde"), pace=0.04))
    assert gateway.stream().text == "abcde"


@clause("E3", "S11")
@pitfall(25)
def test_a_silent_provider_times_out(lab):
    sim, gateway = lab.site("gigachat-v1", model_keys={"timeout": 0.3})
    sim.script(Reply("Late", delay=30))
    early = gateway.stream()
    assert (early.http.status_code, early.error["code"]) == (504, "provider_timeout")


@clause("S9")
@pitfall(26)
@pytest.mark.parametrize("fault", [Fault.stall(after=99), Fault.cut(after=99)], ids=["open", "cut"])
def test_a_complete_answer_succeeds_however_its_body_ends(lab, mode, fault):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    sim.script(Reply("Whole", fault=fault))
    answer = gateway.stream()
    assert (answer.status, answer.text) == ("completed", "Whole")


@clause("S10")
@pitfall(31)
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "reply", [Reply("So", fault=Fault.stall()), Reply("So", delay=60)], ids=["in the body", "before it"]
)
def test_a_disconnect_closes_the_upstream_and_frees_the_slot(lab, mode, stream, reply, request_log, record_property):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    sim.script(reply, "Next")
    with gateway.dial(stream=stream):
        eventually(lambda: sim.in_flight)
    left = time.monotonic()
    record_property("seconds to close", eventually(lambda: sim.requests[0].closed_at) - left)
    assert gateway.ask().text == "Next"
    assert len(sim.requests) == 2
    assert "client_disconnected" in [line.get("error") for line in request_log]


@clause("S10")
@pytest.mark.parametrize("size", [70_000, 200_000, 300_000])
def test_a_disconnect_is_noticed_after_a_body_that_paused_the_reading(lab, size):
    sim, gateway = lab.built_in()
    sim.script(Reply("So", delay=60))
    with gateway.dial(instructions="x" * size):
        eventually(lambda: sim.in_flight)
    assert eventually(lambda: sim.requests[0].closed_at)


@clause("S10", "G10")
@pitfall(31)
def test_a_request_that_disconnects_in_the_queue_never_reaches_the_provider(lab):
    sim, gateway = lab.built_in()
    queue = gateway.pipeline.routes.all[0].handler.queue
    sim.script(Reply("So", fault=Fault.stall()))
    with gateway.dial("first", stream=True):
        eventually(lambda: sim.in_flight)
        with gateway.dial("second"):
            eventually(lambda: queue.waiting == 1)
        eventually(lambda: queue.waiting == 0)
    eventually(lambda: queue.running == 0)
    assert [request.seen.text for request in sim.requests] == ["first"]


@clause("S7", "S8", "X5")
def test_a_gateway_bug_still_ends_the_stream_once_and_logs_no_content(lab, monkeypatch, caplog, request_log):
    def broken(self, text, offset):
        raise KeyError(text)

    monkeypatch.setattr(Message, "append_text", broken)
    sim, gateway = lab.built_in()
    sim.brain = lambda seen: Reply("planted")
    assert gateway.stream().error["code"] == "internal_error"
    assert gateway.ask().http.status_code == 500
    assert "KeyError" in caplog.text
    assert "planted" not in caplog.text + str(request_log)
