"""`background: true`, on both kinds of store."""

import pytest

from tests.harness.gateway import Gateway, events_of, eventually
from tests.harness.judge import judge_response, judge_stream
from tests.simulators import Fault, Reply
from tests.stateful.helpers import chain, count, ended, refusal, said, sql, texts

SLOW = Reply([f"{number} " for number in range(8)], pace=0.03)


def start(gateway, **fields):
    response = gateway.ask(background=True, **fields).response
    assert (response["status"], response["background"], response["output"]) == ("in_progress", True, [])
    return response["id"]


def resume(gateway, job, after=None):
    params = {"stream": "true", **({} if after is None else {"starting_after": after})}
    body = gateway.http.get(f"/responses/{job}", params=params).raise_for_status().content
    return events_of(body) if body else []


def test_a_job_is_polled_to_its_end_and_then_continued(site):
    sim, gateway = site
    job = start(gateway)
    response = judge_response(ended(gateway, job))
    assert judge_stream(resume(gateway, job)) == response
    assert gateway.http.post(f"/responses/{job}/cancel").json() == response
    chain(gateway, "next", after=job)
    assert said(sim) == ["Hi", "Hello", "next"]


def test_a_job_is_appended_to_its_conversation_when_it_ends(site):
    _, gateway = site
    conversation = gateway.sdk.conversations.create().id
    ended(gateway, start(gateway, conversation=conversation))
    assert texts(gateway.http.get(f"/conversations/{conversation}/items").json()) == ["Hello", "Hi"]


@pytest.mark.clause("S10", "S13")
def test_a_job_outlives_its_stream_and_every_resumed_stream_is_a_suffix_of_one_sequence(site, restart):
    sim, gateway = site
    replica = restart(gateway)
    sim.script(SLOW)
    with gateway.sdk.responses.create(**gateway.body(), background=True, stream=True) as stream:
        seen = [event.to_dict() for _, event in zip(range(5), stream, strict=False)]
    job = seen[0]["response"]["id"]
    events = seen + resume(replica, job, 4)
    assert judge_stream(events)["output"][0]["content"][0]["text"] == "0 1 2 3 4 5 6 7 "
    for after in (0, 1, 7, len(events) - 2, len(events) - 1, 10**6):
        assert resume(gateway, job, after) == events[after + 1 :]
    assert len(sim.requests) == 1


@pytest.mark.clause("S7", "S10")
@pytest.mark.pitfall(31)
@pytest.mark.parametrize("elsewhere", [False, True], ids=["here", "on another replica"])
def test_a_cancel_stops_the_call_and_ends_the_stream(site, restart, elsewhere):
    sim, gateway = site
    sim.script(Fault.stall())
    with gateway.sdk.responses.create(**gateway.body(), background=True, stream=True) as stream:
        job = next(event for event in stream if event.type == "response.in_progress").response.id
        eventually(lambda: sim.in_flight)
        assert refusal(gateway.ask(previous_response_id=job)) == (400, "invalid_request", "previous_response_id")
        cancelled = (restart(gateway) if elsewhere else gateway).http.post(f"/responses/{job}/cancel").json()
        *_, last = stream
    assert judge_response(cancelled)["status"] == "cancelled"
    assert (last.type, last.response.status) == ("response.incomplete", "cancelled")
    eventually(lambda: not sim.in_flight and not gateway.pipeline.routes.in_flight())
    assert gateway.http.get(f"/responses/{job}").json() == cancelled
    assert gateway.http.post(f"/responses/{job}/cancel").json() == cancelled


def test_deleting_a_job_stops_it_and_ends_its_stream(site):
    sim, gateway = site
    sim.script(Reply("Late", delay=60))
    with gateway.sdk.responses.create(**gateway.body(), background=True, stream=True) as stream:
        job = next(iter(stream)).response.id
        eventually(lambda: sim.in_flight)
        gateway.sdk.responses.delete(job)
        *_, last = stream
    assert (last.type, last.response.error.code) == ("response.failed", "not_found")
    eventually(lambda: not sim.in_flight)
    assert [count(gateway, table) for table in ("objects", "jobs", "events")] == [0, 0, 0]


def test_the_gateways_own_refusal_is_an_error_and_the_providers_is_a_failed_job(site):
    sim, gateway = site
    forced = {"tools": [{"type": "file_search", "vector_store_ids": ["v"]}], "tool_choice": {"type": "file_search"}}
    assert refusal(gateway.ask(background=True, **forced))[:2] == (400, "unsupported_semantic")
    assert (count(gateway, "objects"), gateway.pipeline.routes.in_flight()) == (0, [])
    sim.script(Fault.overflow())
    assert gateway.stream(background=True).error["code"] == "context_length_exceeded"


@pytest.mark.parametrize("read", ["poll", "stream"])
def test_a_job_whose_lease_has_run_out_ends_as_failed(site, read):
    sim, gateway = site
    sim.script(Reply("Late", delay=60))
    job = start(gateway)
    gateway.loop.call_soon_threadsafe(gateway.app.services.responses.jobs.stop, job)  # As if the process had died.
    eventually(lambda: not gateway.pipeline.routes.in_flight())
    assert gateway.http.get(f"/responses/{job}").json()["status"] == "in_progress"
    sql(gateway, "UPDATE jobs SET alive_until = alive_until - 31")
    response = ended(gateway, job) if read == "poll" else judge_stream(resume(gateway, job))
    assert (response["status"], response["error"]["code"]) == ("failed", "internal_error")


def test_a_silent_job_renews_its_lease(lab):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(Reply("Late", delay=60))
    start(gateway)
    first = sql(gateway, "SELECT alive_until FROM jobs")
    assert eventually(lambda: sql(gateway, "SELECT alive_until FROM jobs") > first)


def test_a_shutdown_marks_a_running_job_as_failed_immediately(site):
    sim, gateway = site
    sim.script(Reply("Late", delay=60))
    with Gateway(gateway.variables, **gateway.defaults) as stopping:
        job = start(stopping)
    assert gateway.http.get(f"/responses/{job}").json()["status"] == "failed"


def test_only_a_job_is_cancelled_or_resumed(lab):
    _, gateway = lab.site("gigachat-v1")
    path = f"/responses/{gateway.ask().response['id']}"
    assert refusal(gateway.http.post(f"{path}/cancel")) == (400, "invalid_request", None)
    for query, param in (("true", "stream"), ("maybe", "stream"), ("true&starting_after=x", "starting_after")):
        assert refusal(gateway.http.get(f"{path}?stream={query}")) == (400, "invalid_request", param)
