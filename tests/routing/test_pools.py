"""Pools: which member gets a request, and what happens when it fails."""

import pytest

from gateway.config.profiles import read_configuration
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from tests.diagnostics.helpers import CAPTURE_ALL, captured, replay_diff
from tests.harness.office import bearer, function, refusal
from tests.harness.protocol_clients import CLIENTS
from tests.simulators import Fault, Reply

pytestmark = pytest.mark.clause("R11")


class PoolSite:
    """The pool `coder` of the members `a` and `b`, each on a simulator of its own."""

    def __init__(self, office, route="openai-chat", b_keys=None, **pool):
        self.office, self.sims, self.profiles = office, {}, []
        for alias, keys in (("a", None), ("b", b_keys)):
            sim, profile = office.lab.profile(route, alias=alias, model_keys=keys, profile={"max_retries": 0})
            self.sims[alias] = sim
            self.profiles.append(profile)
        self.variables = self.with_pool(**pool)
        self.gateway = office.lab.gateway(self.variables, model="coder")

    def with_pool(self, **keys):
        pools = [{"public_alias": "coder", "members": ["a", "b"], **keys}]
        return self.office.variables(*self.profiles, pools=pools)

    def reached(self, send):
        """The reply, and the one member that the request reached."""
        before = {alias: len(sim.traffic) for alias, sim in self.sims.items()}
        reply = send()
        [member] = [alias for alias, sim in self.sims.items() if len(sim.traffic) > before[alias]]
        return reply, member

    def member(self, *arguments, **fields):
        return self.reached(lambda: self.gateway.ask(*arguments, **fields))[1]

    def rest_seconds_left(self):
        return {each.alias: each.rest_seconds_left() for each in self.gateway.pipeline.routes.pools["coder"].members}

    def end_rests(self):
        for route in self.gateway.pipeline.routes.all:
            route.resting_until = dict.fromkeys(route.resting_until, 0.0)

    def reload(self, **pool):
        environment = Environment(self.with_pool(**pool))

        async def replace():
            configuration = read_configuration(environment)
            self.gateway.pipeline.routes.replace(configuration.profiles, environment, configuration.pools)

        self.gateway.run(replace())


@pytest.mark.parametrize("protocol", CLIENTS)
def test_a_conversation_stays_on_its_member_leaves_while_it_rests_and_returns(office, protocol, stream):
    site = PoolSite(office)
    client = CLIENTS[protocol](site.gateway)
    history = client.user("Start")
    first, home = site.reached(lambda: client.send(history, stream=stream))
    history += first.replay + client.user("Go on")

    site.sims[home].script(Reply(fault=Fault.status(500)))
    failed, failed_on = site.reached(lambda: client.send(history, stream=stream))
    moved, moved_to = site.reached(lambda: client.send(history, stream=stream))
    site.end_rests()
    _, returned_to = site.reached(lambda: client.send(history, stream=stream))

    assert (failed.http.status_code, failed.http.headers["retry-after"]) == (503, "1")
    assert failed_on == home == returned_to != moved_to
    assert (first.model, moved.model, moved.finish) == ("coder", "coder", "stop")


def test_conversations_are_spread_and_a_replica_chooses_the_same_members(office):
    site = PoolSite(office)
    chosen = [site.member(f"Task {number}", store=False) for number in range(12)]
    site.gateway = office.lab.gateway(site.with_pool(members=["b", "a"]), model="coder")

    assert [site.member(f"Task {number}", store=False) for number in range(12)] == chosen
    assert set(chosen) == {"a", "b"}
    assert len({site.member(f"Task {number}", prompt_cache_key="one", store=False) for number in range(6)}) == 1


@pytest.mark.parametrize("link", ["previous_response_id", "conversation"])
def test_a_stored_conversation_stays_on_its_member_whatever_its_instructions(office, link):
    site = PoolSite(office)
    gateway = site.gateway
    fields = {link: gateway.http.post("/conversations", json={}).json()["id"]} if link == "conversation" else {}
    members = set()
    for turn in range(8):
        reply, member = site.reached(lambda: gateway.ask(f"Turn {turn}", instructions=f"Rule {turn}", **fields))  # noqa: B023
        members.add(member)
        if link == "previous_response_id":
            fields = {link: reply.response["id"]}

    assert len(members) == 1


@pytest.mark.parametrize(
    ("fault", "rest"),
    [
        (Fault.status(429, retry_after=90), 90),
        (Fault.status(503), 600),
        (Fault.status(402), 600),
        (Fault.status(401), 600),
        (Fault.cut(), 600),
        (Fault.status(400), 0),
        (Fault.overflow(), 0),
    ],
)
def test_only_a_fault_of_the_member_makes_it_rest(office, fault, rest):
    site = PoolSite(office, rest_seconds=600)
    home = site.member()
    site.sims[home].script(Reply("Half", fault=fault))

    assert site.gateway.ask().http.status_code == (503 if rest else 400)
    assert rest * 0.7 <= site.rest_seconds_left()[home] <= rest
    assert (site.member() != home) == bool(rest)


def test_the_last_member_gives_its_own_error_and_a_success_ends_a_rest(office):
    site = PoolSite(office)
    for sim in site.sims.values():
        sim.script(Reply(fault=Fault.status(402)))

    assert [site.gateway.ask().http.status_code for _ in range(3)] == [503, 402, 200]
    office.rows(site.gateway, 3)
    assert sorted(map(bool, site.rest_seconds_left().values())) == [False, True]


@pytest.mark.parametrize(
    ("path", "route", "upstream_path"),
    [("/embeddings", "openai-chat", "/embeddings"), ("/responses/input_tokens", "anthropic", "/count_tokens")],
)
def test_counts_and_embeddings_leave_a_failed_member(office, path, route, upstream_path):
    site = PoolSite(office, route)
    if path == "/embeddings":
        for profile in site.profiles:
            profile["models"][0]["upstream_model"] = "text-embedding-3-small"
        site.reload()
    for sim in site.sims.values():
        sim.disturb(upstream_path, Reply(fault=Fault.status(500)))

    def send():
        return site.gateway.http.post(path, json={"model": "coder", "input": "Hi"})

    (first, one), (second, other), (third, _) = (site.reached(send) for _ in range(3))

    assert [each.status_code for each in (first, second, third)] == [503, 502, 200] and one != other
    assert third.json().get("model", "coder") == "coder"


def test_a_pool_offers_only_what_all_members_can_do(office):
    site = PoolSite(office, b_keys={"capabilities": {"functions": False}, "context_window": 9000})

    [listed] = site.gateway.http.get("/bridge/capabilities?model=coder").json()["models"]

    assert (listed["id"], listed["context_window"]) == ("coder", 9000)
    assert listed["capabilities"]["functions"] == "unsupported"
    for number in range(6):
        assert refusal(site.gateway.ask(f"Task {number}", tools=[function("look")])) == (400, "unsupported_semantic")
    assert site.gateway.ask(model="a", tools=[function("look")]).status == "completed"


def test_a_key_for_the_pool_sees_only_the_pool_and_the_usage_log_names_the_member(office):
    site = PoolSite(office)
    ann = bearer(office.key("ann", "--alias", "coder"))

    member = site.member(headers=ann)

    [row] = office.rows(site.gateway, 1)
    assert (row["alias"], row["member"]) == ("coder", member)
    assert [each["member"] for each in office.data("usage", "--by", "member")] == [member]
    assert [each["id"] for each in site.gateway.http.get("/models", headers=ann).json()["data"]] == ["coder"]
    assert refusal(site.gateway.ask(model="a", headers=ann)) == (403, "permission_denied")


def test_a_reload_keeps_a_rest_and_applies_new_members(office):
    site = PoolSite(office)
    home = site.member()
    site.sims[home].script(Reply(fault=Fault.status(500)))
    site.gateway.ask()

    site.reload(rest_seconds=5)
    assert site.member() != home
    site.end_rests()
    site.profiles["ab".index(home)]["models"][0]["enabled"] = False
    site.reload()
    assert site.member() != home


def test_a_capture_of_a_request_to_a_pool_replays(office):
    gateway = office.lab.gateway(PoolSite(office).variables | CAPTURE_ALL, model="coder")

    assert replay_diff(captured(gateway, gateway.ask())) == ""


def test_doctor_shows_each_member(office):
    site = PoolSite(office)
    site.sims["b"].__exit__()

    result = office.run("doctor", "--checks-only", "--model", "coder", **site.variables)

    lines = result.stdout.partition("Pool coder\n")[2].splitlines()
    assert [line.lower().split()[:2] for line in lines[:2]] == [["a", "pass"], ["b", "fail"]]
    assert result.exit_code == 1


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ({"members": ["gpu-1", "gpu-2"]}, "No profile in this file has this alias"),
        ({"members": ["gpu-1", "gpu-1"]}, "listed twice"),
        ({"members": ["coder"]}, "cannot be a member"),
        ({"members": []}, "members"),
        ({"public_alias": "gpu-1", "members": ["gpu-1"]}, "has this alias. Rename"),
    ],
)
def test_a_wrong_pool_is_refused(lab, pool, message):
    _, profile = lab.profile("openai-chat", alias="gpu-1")
    with pytest.raises(ConfigError, match=message):
        read_configuration(Environment(lab.variables(profile, pools=[{"public_alias": "coder", **pool}])))
