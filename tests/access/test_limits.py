"""Rate limits, concurrency limits and budgets: in one process, and across several."""

import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.access.limits.counters import GRANTED, ProcessCounters, SlotRequest
from gateway.store.access_rows import Budget
from tests.harness.gateway import eventually
from tests.harness.office import bearer, refusal
from tests.harness.postgres import Postgres
from tests.simulators import Fault, Reply
from tests.stateful.helpers import ended, socket_to

LIMITED = (429, "rate_limit_exceeded")
SHARED = {"GATEWAY_WORKERS": "2", "GATEWAY_LEASE_SECONDS": "4"}  # Two such gateways act like two workers.


@pytest.fixture(params=["one process", "two workers", "two replicas"])
def pair(request, office):
    """A simulator and two gateways, which may be one and the same."""
    if request.param == "two replicas":
        request.getfixturevalue("replicated")
    sim, first = office.site(variables={} if request.param == "one process" else SHARED)
    return sim, first, first if request.param == "one process" else office.replica(first)


def hold(gateway, key):
    """A request that keeps running until the `with` block ends, if the simulator stalls."""
    return gateway.http.stream("POST", "/responses", json=gateway.body(stream=True), headers=key)


@pytest.mark.clause("E4")
def test_the_limit_of_requests_per_minute(office, pair):
    sim, *gateways = pair
    key, other = bearer(office.key("ann", "--per-minute=5")), bearer(office.key("bob", "--per-minute=5"))

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: gateways[n % 2].ask(headers=key, store=False), range(12)))

    refused = [reply for reply in replies if reply.http.status_code != 200]
    assert len(sim.requests) == 5 and [refusal(reply) for reply in refused] == [LIMITED] * 7
    assert all(1 <= int(reply.http.headers["retry-after"]) <= 60 for reply in refused)
    assert gateways[0].ask(headers=other).text == "Hello"


@pytest.mark.pitfall(31)
def test_the_concurrency_limit_holds_and_every_outcome_releases_the_slot(office, pair):
    sim, first, second = pair
    key = bearer(office.key("ann", "--at-once=1"))
    sim.script(Fault.stall(1), Fault.status(400), Fault.cut(1))

    with hold(first, key):
        assert refusal(second.ask(headers=key)) == LIMITED
    eventually(lambda: sim.in_flight == 0 and not first.pipeline.routes.in_flight())
    assert refusal(second.ask(headers=key)) == (400, "provider_failure")
    assert first.stream(headers=key).status == "failed"
    assert refusal(second.ask(headers=key, tool_choice="required")) == (400, "invalid_request")
    assert [gateway.ask(headers=key).text for gateway in (first, second) * 3] == ["Hello"] * 6


def test_a_budget_is_shared_by_replicas_and_survives_a_restart(office, pair):
    sim, first, second = pair
    key = bearer(office.key("ann", "--budget=100/month"))
    sim.brain = lambda seen: Reply("Hello", usage=(40, 20))

    assert first.ask(headers=key).text == second.ask(headers=key).text == "Hello"
    eventually(lambda: office.data("keys", "list")[0]["spent"] == 120)

    for gateway in (first, second, office.replica(first)):
        reply = gateway.ask(headers=key)
        assert refusal(reply) == LIMITED and "budget of 100 tokens for the month" in reply.error["message"]
    assert len(sim.requests) == 2
    assert first.http.get("/files", headers=key).status_code == 200


def test_a_new_period_renews_the_budget(office, monkeypatch):
    sim, gateway = office.site()
    key = bearer(office.key("ann", "--budget=50/hour"))
    sim.brain = lambda seen: Reply("Hello", usage=(40, 20))

    # These periods are long past, so each request computes its period again.
    for start in (3600, 7200):
        monkeypatch.setattr(Budget, "period", lambda self, now, start=start: (start, start + 3600))
        assert [gateway.ask(headers=key).http.status_code for _ in range(2)] == [200, 429]
        eventually(lambda: office.data("keys", "list")[0]["spent"] == 60)


def test_socket_turns_jobs_token_counts_and_embeddings_count_like_any_request(office):
    sim, gateway = office.site()
    key = bearer(office.key("ann", "--per-minute=4"))
    gateway.http.headers.update(key)

    with socket_to(gateway, additional_headers=key) as socket:
        assert socket.ask().text == "Hello"
        assert ended(gateway, gateway.ask(background=True).response["id"])["status"] == "completed"
        assert gateway.http.post("/responses/input_tokens", json=gateway.body()).status_code == 200
        assert gateway.http.get("/files").status_code == 200
        assert socket.ask()["status"] == 429
    assert refusal(gateway.ask(background=True)) == refusal(gateway.http.get("/files")) == LIMITED
    assert refusal(gateway.http.post("/embeddings", json=gateway.body())) == LIMITED
    assert len(sim.requests) == 2


def test_a_job_holds_its_slot_until_it_ends(office):
    sim, gateway = office.site()
    gateway.http.headers.update(bearer(office.key("ann", "--at-once=1")))
    sim.script(Fault.stall(1))

    job = gateway.ask(background=True).response["id"]
    eventually(lambda: sim.in_flight)
    assert refusal(gateway.ask()) == LIMITED
    gateway.http.post(f"/responses/{job}/cancel")

    eventually(lambda: gateway.ask().http.status_code == 200)


def test_while_the_database_is_down_each_process_enforces_the_limits_by_itself(office, caplog):
    caplog.set_level(logging.WARNING, "gateway")
    server = office.lab.enter_context(Postgres())
    office.store["GATEWAY_DATABASE_URL"] = server.new_database()
    key = bearer(office.key("ann", "--per-minute=3", "--budget=1M/day"))
    sim, first = office.site(variables=SHARED)
    sim.brain = lambda seen: Reply("Hello", usage=(40, 20))
    second = office.replica(first)
    assert first.ask(headers=key, store=False).text == second.ask(headers=key, store=False).text == "Hello"
    eventually(lambda: office.data("keys", "list")[0]["spent"] == 120)

    server.stop()
    assert [first.ask(headers=key, store=False).http.status_code for _ in range(3)] == [200, 200, 429]
    assert first.ask(headers=bearer("gwk_unheard_of"), store=False).http.status_code == 503
    assert "enforces limits, budgets and concurrency by itself" in caplog.text

    server.start()
    eventually(lambda: office.data("keys", "list")[0]["spent"] == 240)
    # Each process reconnects to the database at a different moment.
    eventually(lambda: not any(each.app.services.access.shared_limits._counters.alone for each in (first, second)))
    assert refusal(second.ask(headers=key)) == LIMITED
    office.rows(second, 1)
    assert sum(row["input_tokens"] or 0 for row in office.rows(first, 7)) == 160


@given(st.integers(1, 5), st.lists(st.tuples(st.integers(0, 2), st.floats(0, 25)), max_size=40))
def test_no_minute_has_more_than_its_limit_whatever_the_clocks_say(limit, arrivals):
    all_counters = [ProcessCounters(clock_offset=clock_offset) for clock_offset in (0, -1000.5, 77.25)]
    now, granted = 5000.0, []
    for index, pause in arrivals:
        now += pause
        own, others = all_counters[index], all_counters[:index] + all_counters[index + 1 :]
        local = now - own.clock_offset
        slot_request = SlotRequest(name="key", since=local, per_minute=limit)
        own.drop_request_counts_older_than_a_minute(local)
        if (decision := own.decide(slot_request, others, local)) is GRANTED:
            own.take(slot_request, local)
            granted.append(now)
            assert sum(at > now - 58.999 for at in granted) <= limit
        else:
            assert sum(at > now - 60.001 for at in granted) >= limit
            assert own.decide(slot_request, others, local + decision.wait + 0.001) is GRANTED


@pytest.mark.parametrize(
    ("per", "start", "end"),
    [
        ("hour", "2028-02-29T23", "2028-03-01"),
        ("day", "2028-02-29", "2028-03-01"),
        ("week", "2028-02-28", "2028-03-06"),
        ("month", "2028-02-01", "2028-03-01"),
    ],
)
def test_budget_periods_follow_the_calendar(per, start, end):
    def at(text):
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()

    assert Budget(1, per).period(at("2028-02-29T23:59:59")) == (at(start), at(end))


def test_concurrent_requests_cannot_overspend_a_budget(office, pair):
    sim, *gateways = pair
    key = bearer(office.key("ann", "--budget=500/day"))
    sim.brain = lambda seen: Reply("Hello", usage=(80, 20), delay=0.05)

    def ask(number):
        return gateways[number % 2].ask("word" * 80, max_output_tokens=20, headers=key, store=False)

    with ThreadPoolExecutor(30) as pool:
        refused = [reply for reply in pool.map(ask, range(30)) if reply.http.status_code != 200]

    assert len(sim.requests) == 5 and [refusal(reply) for reply in refused] == [LIMITED] * 25
    eventually(lambda: office.data("keys", "list")[0]["spent"] == 500)


def test_a_running_request_reserves_its_estimate_until_it_ends(office, pair):
    sim, first, second = pair
    key = bearer(office.key("ann", "--budget=1500/day"))
    sim.script(Fault.stall(1), Fault.stall(1), Fault.status(400))

    with hold(first, key) as one, hold(second, key) as two:
        third = second.ask(headers=key)
        assert (one.status_code, two.status_code, refusal(third)) == (200, 200, LIMITED)
        assert "reserved for its running requests" in third.error["message"]
        assert third.http.headers["retry-after"] == "2"
    eventually(lambda: not (first.pipeline.routes.in_flight() or second.pipeline.routes.in_flight()))
    assert refusal(first.ask(headers=key)) == (400, "provider_failure")
    assert [gateway.ask(headers=key).text for gateway in (first, second) * 2] == ["Hello"] * 4


def test_embeddings_reserve_their_inputs(office):
    sim, gateway = office.site("openai-chat", model="text-embedding-3-small")
    key = bearer(office.key("ann", "--budget=2000/day"))
    sim.disturb("/embeddings", Reply(delay=1))

    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(gateway.http.post, "/embeddings", json=gateway.body("word" * 2000), headers=key)
        eventually(gateway.pipeline.routes.in_flight)
        assert refusal(gateway.http.post("/embeddings", json=gateway.body(), headers=key)) == LIMITED
    assert large.result().status_code == 200
