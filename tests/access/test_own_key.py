"""`GET /key`, and the total cost."""

import time

from tests.harness.gateway import eventually
from tests.harness.office import bearer
from tests.simulators import Reply


def test_a_caller_sees_what_their_key_may_do_and_has_left(office):
    sim, gateway = office.site()
    sim.brain = lambda seen: Reply("Hello", usage=(100, 20))
    limits = ("--alias=gw-*", "--endpoint=responses", "--deny-tool=rm", "--per-minute=5", "--at-once=2")
    ann = bearer(office.key("ann", *limits, "--budget=1000/month", "--expires=7d"))
    gateway.ask(headers=ann)
    office.rows(gateway, 1)

    gateway.http.get("/key", headers=ann)  # It counts against no limit.
    key = gateway.http.get("/key", headers=ann).json()

    assert key.pop("expires_at") > time.time() + 6 * 86400 and key["budget"].pop("renews_at") > time.time()
    assert key == {
        "object": "key",
        "name": "ann",
        "aliases": ["gw-*"],
        "endpoints": ["responses"],
        "tools": None,
        "denied_tools": ["rm"],
        "per_minute": {"limit": 5, "used": 1, "remaining": 4},
        "at_once": {"limit": 2, "used": 0, "remaining": 2},
        "budget": {"limit": 1000, "used": 120, "remaining": 880, "per": "month"},
    }
    assert {name for name, value in gateway.http.get("/key").json().items() if value} == {"object", "name"}


def test_a_spent_budget_is_shown_on_another_replica(replicated):
    sim, gateway = replicated.site()
    other, ann = replicated.replica(gateway), bearer(replicated.key("ann", "--budget=100/month"))
    sim.script(Reply("Hello", usage=(100, 20)))
    assert other.http.get("/key", headers=ann).json()["budget"]["remaining"] == 100

    gateway.ask(headers=ann)

    eventually(lambda: other.http.get("/key", headers=ann).json()["budget"]["remaining"] == 0)


def test_a_total_cost_says_how_many_requests_it_leaves_out(any_office):
    sim, profile = any_office.lab.profile("openai-chat", model_keys={"prices": {"input": 1000, "output": 0}})
    profile["models"].append({"public_alias": "free", "upstream_model": sim.model})
    gateway = any_office.lab.gateway(any_office.variables(profile))
    sim.brain = lambda seen: Reply("Hello", usage=(100, 20))
    for model in ("gw-model", "free", "free", "mistyped"):
        gateway.ask(model=model)
    any_office.rows(gateway, 4)

    [total] = any_office.data("usage")

    assert (total["cost"], total["unpriced"]) == (0.1, 2)
    assert "COST leaves out 2 request(s)" in any_office.output("usage")
    assert "unpriced" not in any_office.output("usage", "--alias", "free").lower()
