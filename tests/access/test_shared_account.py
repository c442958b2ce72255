"""An account's concurrency across processes, and the usage log of real processes under load."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from gateway.config.profiles import configured_profiles
from gateway.core.environment import Environment
from tests.harness.gateway import eventually
from tests.harness.office import bearer
from tests.simulators import Fault, Reply

pytestmark = pytest.mark.clause("G10")

SHARED = {"GATEWAY_WORKERS": "2", "GATEWAY_LEASE_SECONDS": "4"}


def one_at_a_time(office, **variables):
    """The simulator allows ten requests, so that too many show as a peak and are not hidden by a retry."""
    sim, profile = office.lab.profile("gigachat-v1", concurrency=10, profile={"concurrency": 1})
    sim.brain = lambda seen: Reply(["Hel", "lo"], pace=0.01)
    return sim, office.variables(profile, **variables)


def ask_all(gateways, count):
    with ThreadPoolExecutor(6) as pool:
        closing = {"connection": "close"}
        return list(pool.map(lambda n: gateways[n % len(gateways)].stream(headers=closing).text, range(count)))


def queue_of(gateway):
    return gateway.pipeline.routes.all[0].handler.queue


def test_two_replicas_never_exceed_a_concurrency_of_one_also_after_one_is_killed(replicated):
    sim, variables = one_at_a_time(replicated, GATEWAY_LEASE_SECONDS="3")
    doomed, survivor = [each.serving() for each in (replicated.process(variables), replicated.process(variables))]
    assert ask_all([doomed, survivor], 20) == ["Hello"] * 20

    sim.script(Fault.stall(1))
    with doomed.http.stream("POST", "/responses", json=doomed.body(stream=True)), ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask_all, [survivor], 6)
        eventually(lambda: survivor.http.get("/ui/status").json()["routes"][0]["queue"]["waiting"] == 6)
        assert len(sim.requests) == 21
        doomed.child.kill()
        assert waiting.result() == ["Hello"] * 6

    assert ask_all([replicated.process(variables).serving(), survivor], 12) == ["Hello"] * 12
    assert sim.peak_in_flight == 1


def test_workers_share_the_account_through_sqlite(office):
    sim, variables = one_at_a_time(office)
    gateway = office.process(variables, "--workers", "3").serving()

    assert ask_all([gateway], 30) == ["Hello"] * 30
    gateway.stop()

    assert sim.peak_in_flight == 1
    assert office.data("usage")[0]["requests"] == 30


def test_a_new_process_waits_for_a_slot_that_the_first_process_took_without_a_query(any_office):
    sim, variables = one_at_a_time(any_office, **SHARED)
    first = any_office.lab.gateway(variables, model="gw-model")
    assert first.ask().text == "Hello"
    sim.script(Fault.stall(1))

    with ThreadPoolExecutor() as pool:
        with first.http.stream("POST", "/responses", json=first.body(stream=True)):
            second = any_office.replica(first)
            answer = pool.submit(second.ask)
            eventually(lambda: second.http.get("/ui/status").json()["routes"][0]["queue"]["running"] == 1)
            eventually(lambda: queue_of(second).waiting == 1)
            assert len(sim.requests) == 2
        assert answer.result().text == "Hello"


@pytest.mark.pitfall(31)
def test_a_client_that_leaves_the_shared_queue_takes_no_slot_with_it(office):
    sim, variables = one_at_a_time(office, **SHARED, GATEWAY_API_KEY="")
    first = office.lab.gateway(variables, model="gw-model")
    second = office.replica(first)
    sim.script(Fault.stall(1))

    with first.dial(stream=True):
        eventually(lambda: sim.in_flight)
        with second.dial(stream=True):
            eventually(lambda: queue_of(second).waiting)
        eventually(lambda: not queue_of(second).waiting)
    eventually(lambda: not sim.in_flight)

    assert ask_all([first, second], 6) == ["Hello"] * 6
    assert len(sim.requests) == 7 and sim.peak_in_flight == 1


def test_a_queue_that_a_reload_adds_is_shared_with_the_requests_already_running(office):
    sim, profile = office.lab.profile("openai-chat")
    first = office.lab.gateway(office.variables(profile, **SHARED), model="gw-model")
    second = office.replica(first)
    sim.script(Fault.stall(1))

    async def reload(gateway, concurrency):
        environment = Environment(office.variables({**profile, "concurrency": concurrency}))
        gateway.pipeline.routes.replace(configured_profiles(environment), environment)

    with first.http.stream("POST", "/responses", json=first.body(stream=True)), ThreadPoolExecutor() as pool:
        for gateway in (first, second):
            gateway.run(reload(gateway, 1))
        eventually(lambda: second.http.get("/ui/status").json()["routes"][0]["queue"]["running"] == 1)
        for gateway in (first, second):
            gateway.run(reload(gateway, 2))
        sim.brain = lambda seen: Reply(["Hel", "lo"], pace=0.01)
        assert pool.submit(ask_all, [first, second], 8).result() == ["Hello"] * 8

    assert sim.peak_in_flight == 2


@pytest.mark.parametrize("workers", [1, 2])
def test_usage_totals_match_the_provider_under_load_with_a_reload_and_a_sigterm(office, workers):
    sim, profile = office.lab.profile("gigachat-v1", concurrency=8, profile={"concurrency": 8})
    billed = []

    def brain(seen):
        billed.append((100 + len(billed), 1 + len(billed) % 7))
        return Reply(["a", "b", "c"], pace=0.01, usage=billed[-1])

    sim.brain = brain
    keys = [bearer(office.key(name, "--budget=9M/month", "--at-once=20")) for name in ("ann", "bob")]
    variables = office.variables(profile)
    gateway = office.process(variables, "--workers", str(workers)).serving()

    def client(number):
        statuses = []
        for _ in range(300):
            try:
                reply = gateway.stream(headers=keys[number % 2])
            except (httpx.ConnectError, httpx.ReadError, httpx.RemoteProtocolError):
                break  # The process has exited. If it had cut a stream, the counts below would differ.
            if reply.http.status_code == 503:
                break
            statuses.append(reply.status)
        return statuses

    with ThreadPoolExecutor(12) as pool:
        clients = pool.map(client, range(12))
        eventually(lambda: len(billed) > 60, 60)
        profiles = {"schema_version": "gateway.profiles.v1", "profiles": [{**profile, "concurrency": 6}]}
        Path(variables["GATEWAY_CONFIG"]).write_text(json.dumps(profiles))
        gateway.reload(workers)
        more = len(billed) + 60
        eventually(lambda: len(billed) > more, 60)
        gateway.child.send_signal(signal.SIGTERM)
        statuses = [status for each in clients for status in each]
    assert gateway.child.wait(30) == 0

    assert statuses == ["completed"] * len(billed) and not sim.refusals
    (total,) = [row for row in office.data("usage", "--by", "alias") if row["alias"]]
    assert total["requests"] - total["failed"] == len(billed)
    assert [total["input_tokens"], total["output_tokens"]] == list(map(sum, zip(*billed, strict=True)))
    assert sum(key["spent"] for key in office.data("keys", "list")) == sum(map(sum, billed))
