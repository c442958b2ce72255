"""Creating, listing, using and revoking keys."""

import subprocess
import sys
import time
from types import SimpleNamespace

import httpx
import pytest

from gateway.access import callers
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.settings import Settings
from gateway.server.process.listener import require_key_if_public
from tests.harness.gateway import eventually
from tests.harness.office import OPERATOR_KEY, bearer, refusal, statements_of
from tests.harness.process import ROOT
from tests.simulators import Fault
from tests.stateful.helpers import socket_to, sql

KEYLESS = {"GATEWAY_API_KEY": ""}
WRONG = (401, "invalid_api_key")


def test_a_key_is_shown_once_and_stored_hashed(office):
    key = office.key("ann")

    stored = b"".join(file.read_bytes() for file in (office.lab.folder / "data").iterdir())
    assert b"ann" in stored and key[4:].encode() not in stored
    for style in ("table", "json", "csv"):
        assert key[4:12] not in office.output("keys", "list", "--format", style)


def test_a_new_key_works_at_once_in_either_header(any_office):
    _, gateway = any_office.site()
    key = any_office.key("ann")

    assert gateway.ask(headers=bearer(key)).text == "Hello"
    assert gateway.ask(headers={"authorization": "Bearer what-an-sdk-insists-on", "x-api-key": key}).text == "Hello"
    assert refusal(gateway.ask(headers=bearer(key[:-1]))) == WRONG
    assert [row["key"] for row in any_office.rows(gateway, 3)] == ["ann", "ann", None]


def test_the_list_shows_the_scopes_and_limits(any_office):
    any_office.key(
        "batch", "--alias=a*,b", "--alias=c", "--endpoint=chat", "--budget=1.5M/week", "--expires=2999-01-02"
    )

    (key,) = any_office.data("keys", "list")
    assert (key["aliases"], key["endpoints"], key["budget"]) == (["a*", "b", "c"], ["chat"], "1500000/week")
    assert (key["state"], key["expires"], key["spent"]) == ("active", "2999-01-02T00:00:00Z", 0)
    assert "alias=a*,b,c endpoint=chat  budget=1500000/week" in any_office.output("keys", "list")


def test_a_name_is_free_again_only_after_its_key_is_revoked(any_office):
    any_office.key("ann")
    assert "There is a key named ann" in any_office.run("keys", "create", "ann").stderr
    any_office.output("keys", "revoke", "ann")
    assert "No key of that name" in any_office.run("keys", "revoke", "ann").stderr
    any_office.key("ann")

    assert sorted(key["state"] for key in any_office.data("keys", "list")) == ["active", "revoked"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["Operator"],
        ["=cmd"],
        ["a\nb"],
        ["ann", "--alias", ""],
        ["ann", "--endpoint", "metrics"],
        ["ann", "--budget", "100"],
        ["ann", "--budget", "0/day"],
        ["ann", "--at-once", "0"],
        ["ann", "--expires", "2001-01-01"],
        ["ann", "--expires", "soon"],
        ["ann", "--expires", "9999-12-31T23:59-05:00"],
    ],
)
def test_invalid_options_create_no_key(office, arguments):
    assert office.run("keys", "create", *arguments).exit_code == 2
    assert "There is no key" in office.run("keys", "list").stderr
    assert not (office.lab.folder / "data").exists()


def test_a_known_key_with_limits_costs_no_query(any_office):
    key = any_office.key("ann", "--at-once=2", "--per-minute=1000", "--budget=1M/day")
    _, gateway = any_office.site()
    assert gateway.ask(headers=bearer(key), store=False).text == "Hello"

    async def keep_the_database_waiting():
        gateway.app.services.database._open_lock.acquire()

    gateway.run(keep_the_database_waiting())
    try:
        assert [gateway.ask(headers=bearer(key), store=False).text for _ in range(5)] == ["Hello"] * 5
    finally:
        gateway.app.services.database._open_lock.release()


def test_a_wrong_key_without_the_gateways_prefix_costs_no_query(office):
    office.key("ann")
    _, gateway = office.site(variables={"GATEWAY_USAGE_LOG": "false"})

    with statements_of(gateway) as statements:
        assert refusal(gateway.ask(headers=bearer("sk-something"))) == WRONG
    assert statements == []


def test_a_revocation_reaches_every_replica_and_ends_running_requests(any_office):
    key = any_office.key("ann")
    sim, first = any_office.site()
    second = any_office.replica(first)
    assert second.ask(headers=bearer(key)).text == "Hello"
    sim.script(Fault.stall(1), Fault.stall(1))
    job = first.ask(headers=bearer(key), background=True).response["id"]

    with first.http.stream("POST", "/responses", json=first.body(stream=True), headers=bearer(key)) as stream:
        eventually(lambda: sim.in_flight == 2)
        any_office.output("keys", "revoke", "ann")
        last = stream.read().split(b"\n\n")[-2]

    assert b"response.failed" in last and b"was revoked" in last
    eventually(lambda: sim.in_flight == 0)
    eventually(lambda: second.http.get("/models", headers=bearer(key)).status_code == 401)
    assert refusal(first.http.get(f"/responses/{job}", headers=bearer(key))) == WRONG


@pytest.mark.parametrize("generate", [True, False], ids=["turn", "warm-up"])
def test_an_open_socket_ends_with_its_key(office, generate):
    key = office.key("ann")
    sim, gateway = office.site()

    with socket_to(gateway, additional_headers=bearer(key)) as socket:
        assert socket.ask().text == "Hello"
        office.output("keys", "revoke", "ann")
        eventually(lambda: gateway.http.get("/models", headers=bearer(key)).status_code == 401)
        assert socket.ask(generate=generate)["status"] == 401
        assert eventually(lambda: socket.connection.close_code) == 1008
    assert len(sim.requests) == 1


def test_a_key_expires(office, monkeypatch):
    key = office.key("ann", "--expires", "1h")
    _, gateway = office.site()
    assert gateway.ask(headers=bearer(key)).text == "Hello"

    monkeypatch.setattr(callers, "time", SimpleNamespace(time=lambda: time.time() + 3602))

    late = gateway.ask(headers=bearer(key))
    assert refusal(late) == WRONG and "expired" in late.error["message"]


@pytest.mark.clause("X4")
def test_the_first_key_closes_an_open_gateway_permanently(any_office):
    _, gateway = any_office.site(variables=KEYLESS)
    assert gateway.ask(headers=bearer("anything")).text == "Hello"

    with socket_to(gateway) as socket:
        key = any_office.key("ann")
        eventually(lambda: gateway.http.get("/models").status_code == 401)
        assert socket.ask()["status"] == 401
    assert gateway.ask(headers=bearer(key) | {"host": "gateway.example"}).text == "Hello"

    any_office.output("keys", "revoke", "ann")
    assert refusal(any_office.replica(gateway).ask()) == WRONG
    sql(gateway, "DELETE FROM keys")
    eventually(lambda: "revoked" not in gateway.ask(headers=bearer(key[:-1])).error["message"])
    assert refusal(gateway.ask()) == WRONG


@pytest.mark.clause("X4")
def test_created_keys_are_enough_to_listen_beyond_loopback(office):
    settings, environment = Settings(host="0.0.0.0"), Environment(office.store)
    with pytest.raises(ConfigError, match="gateway keys create"):
        require_key_if_public(settings, environment)

    office.key("ann")

    require_key_if_public(settings, environment)


@pytest.mark.clause("X4")
def test_beyond_loopback_a_database_with_no_keys_lets_nobody_in(office):
    # The harness listens on loopback whatever the setting says.
    _, gateway = office.site(variables={**KEYLESS, "GATEWAY_HOST": "0.0.0.0"})

    assert refusal(gateway.ask()) == WRONG


@pytest.mark.clause("X4")
def test_a_gateway_that_has_lost_its_keys_serves_nobody_through_a_proxy(office):
    _, gateway = office.site(variables=KEYLESS)

    for name in ("forwarded", "x-forwarded-for", "x-real-ip", "via"):
        assert refusal(gateway.ask(headers={name: "192.0.2.1"})) == (403, "permission_denied")
    assert gateway.ask().text == "Hello"


@pytest.mark.parametrize(
    ("variables", "headers"),
    [
        ({}, bearer(OPERATOR_KEY)),
        ({**KEYLESS, "GATEWAY_ALLOW_NO_KEY": "true"}, {}),
        ({**KEYLESS, "GATEWAY_ALLOWED_HOSTS": "gateway.example"}, {"host": "gateway.example"}),
    ],
)
def test_a_proxy_is_served_with_a_key_or_by_a_setting(office, variables, headers):
    _, gateway = office.site(variables=variables)

    assert gateway.ask(headers={"x-forwarded-for": "192.0.2.1", **headers}).text == "Hello"


def test_a_database_that_cannot_be_read_does_not_open_the_gateway(office):
    key = office.key("ann")
    (office.lab.folder / "data" / "gateway.sqlite3").write_bytes(b"not a database" * 100)
    sim, gateway = office.site(variables=KEYLESS)

    for headers in (None, bearer(key)):
        reply = gateway.ask(headers=headers, store=False)
        assert reply.http.status_code == 424 and "damaged" in reply.error["message"]
    assert not sim.requests
    assert httpx.get(f"{gateway.origin}/health", trust_env=False).status_code == 200


def test_an_idle_gateway_loads_no_database_library_and_makes_no_file(tmp_path):
    script = f"""
import asyncio, sys
from gateway.core.environment import Environment
from gateway.config.settings import read_settings
from gateway.routing.table import load_routes
from gateway.server.app import App

async def main():
    environment = Environment({{"GATEWAY_DATA_DIR": {str(tmp_path / "data")!r}}})
    team = App(environment, read_settings(environment), load_routes(environment)).services.access
    async with team.running():
        assert await team.authenticate([]) is team.keyless
    print("sqlalchemy" in sys.modules)

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, timeout=60)

    assert done.stdout == "False\n", done.stderr
    assert not (tmp_path / "data").exists()
