"""Updating and rotating a key, and erasing the data of a revoked one."""

import time
from types import SimpleNamespace

import pytest

from gateway.access import callers, erasure
from gateway.core.errors import ErrorCode, GatewayError
from gateway.store.access_rows import Budget
from tests.harness.gateway import eventually
from tests.harness.office import OPERATOR_KEY, bearer, refusal
from tests.simulators import Fault, Reply
from tests.stateful.helpers import socket_to, sql

LIMITED = (429, "rate_limit_exceeded")


def rotated(office, *options):
    return bearer(office.output("keys", "rotate", "ann", *options).strip())


def update(office, gateway, *options):
    """Returns when the gateway has read the change."""
    office.output("keys", "update", "ann", *options)
    gateway.run(gateway.app.services.access.key_cache.refresh())


def spent(office):
    return office.data("keys", "list")[0]["spent"]


def stored_paths(gateway, key, text="Hi"):
    first = gateway.ask(text, headers=key).response["id"]
    second = gateway.ask(headers=key, previous_response_id=first).response["id"]
    conversation = gateway.http.post("/conversations", json={}, headers=key).json()["id"]
    file = gateway.http.post("/files", files={"file": ("a.txt", text.encode())}, headers=key).json()["id"]
    return [f"/responses/{first}", f"/responses/{second}", f"/conversations/{conversation}", f"/files/{file}"]


def statuses(gateway, paths, key):
    return {gateway.http.get(path, headers=key).status_code for path in paths}


def test_an_update_changes_only_the_options_that_it_names(any_office):
    any_office.key("ann", "--alias=a,b", "--deny-tool=rm", "--at-once=2", "--budget=1k/day", "--expires=2999-01-02")

    any_office.output("keys", "update", "ann", "--alias=c", "--per-minute=5", "--clear=at-once")
    (key,) = any_office.data("keys", "list")
    assert (key["aliases"], key["per_minute"], key["at_once"]) == (["c"], 5, None)
    assert (key["denied_tools"], key["budget"], key["expires"]) == (["rm"], "1000/day", "2999-01-02T00:00:00Z")

    any_office.output("keys", "update", "ann", "--clear=expires", "--clear=alias")
    (key,) = any_office.data("keys", "list")
    assert (key["aliases"], key["expires"], key["per_minute"]) == ([], None, 5)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["update", "ann"], 2),
        (["update", "ann", "--alias="], 2),
        (["update", "ann", "--expires=2001-01-01"], 2),
        (["update", "ann", "--at-once=1", "--clear=at-once"], 2),
        (["update", "bob", "--at-once=1"], 1),
        (["rotate", "ann", "--overlap=soon"], 2),
        (["rotate", "bob"], 1),
        (["erase", "ann", "--yes"], 1),
        (["erase", "bob"], 1),
    ],
)
def test_a_refused_command_changes_nothing(office, arguments, status):
    office.key("ann")
    office.key("bob")
    office.output("keys", "revoke", "bob")
    before = office.data("keys", "list")

    result = office.run("keys", *arguments)

    assert result.exit_code == status and "gwk_" not in result.output and "Erased" not in result.output
    assert office.data("keys", "list") == before


def test_new_scopes_apply_to_an_open_socket(office):
    key = bearer(office.key("ann"))
    _, gateway = office.site()

    with socket_to(gateway, additional_headers=key) as socket:
        assert socket.ask().text == "Hello"
        update(office, gateway, "--alias=another")
        assert socket.ask()["status"] == 403
    update(office, gateway, "--clear=alias")
    assert gateway.ask(headers=key).text == "Hello"


def test_a_slot_is_given_back_after_its_limit_was_removed(office):
    key = bearer(office.key("ann", "--at-once=1"))
    sim, gateway = office.site()
    sim.script(Fault.stall(1))
    job = gateway.ask(headers=key, background=True).response["id"]
    eventually(lambda: sim.in_flight)

    update(office, gateway, "--clear=at-once")
    gateway.http.post(f"/responses/{job}/cancel", headers=key)
    eventually(lambda: not gateway.app.services.pipeline.routes.in_flight())
    update(office, gateway, "--at-once=1")

    assert gateway.ask(headers=key).text == "Hello"


@pytest.mark.parametrize(("old", "new"), [("day", "day"), ("hour", "month"), ("month", "hour")])
def test_spending_counts_against_a_new_budget(any_office, monkeypatch, old, new):
    period = Budget.period
    monkeypatch.setattr(Budget, "period", lambda self, now: period(self, 4_000_000_000))
    key = bearer(any_office.key("ann", f"--budget=50/{old}"))
    sim, gateway = any_office.site()
    sim.brain = lambda seen: Reply("Hello", usage=(40, 20))
    assert [gateway.ask(headers=key).http.status_code for _ in range(2)] == [200, 429]
    eventually(lambda: spent(any_office) == 60)

    update(any_office, gateway, f"--budget=100/{new}")

    assert [gateway.ask(headers=key).http.status_code for _ in range(2)] == [200, 429]
    eventually(lambda: spent(any_office) == 120)


def test_a_rotation_keeps_the_data_and_the_spending(any_office):
    old = bearer(any_office.key("ann", "--budget=100/month"))
    sim, gateway = any_office.site()
    sim.brain = lambda seen: Reply("Hello", usage=(40, 20))
    paths = stored_paths(gateway, old)

    new = rotated(any_office)

    assert statuses(gateway, paths, new) == {200}
    assert statuses(gateway, paths, old) == {401}
    assert refusal(gateway.ask(headers=new)) == LIMITED


def test_a_rotation_ends_the_streams_and_sockets_of_the_old_secret(office):
    old = bearer(office.key("ann"))
    sim, gateway = office.site()
    sim.script(Fault.stall(1))

    with socket_to(gateway, additional_headers=old) as socket:
        with gateway.http.stream("POST", "/responses", json=gateway.body(stream=True), headers=old) as stream:
            eventually(lambda: sim.in_flight)
            new = rotated(office)
            last = stream.read().split(b"\n\n")[-2]
        assert b"response.failed" in last and b"was replaced" in last
        assert socket.ask()["status"] == 401
    assert gateway.ask(headers=new).text == "Hello"


def test_both_secrets_work_during_an_overlap_and_share_the_limits(office, monkeypatch):
    old = bearer(office.key("ann", "--per-minute=2"))
    new = rotated(office, "--overlap=1h")
    _, gateway = office.site()

    assert [gateway.ask(headers=key).http.status_code for key in (old, new, old, new)] == [200, 200, 429, 429]
    monkeypatch.setattr(callers, "time", SimpleNamespace(time=lambda: time.time() + 3602))
    assert [statuses(gateway, ["/models"], key) for key in (old, new)] == [{401}, {200}]


def test_a_second_rotation_or_a_revocation_ends_an_overlap(office):
    first = bearer(office.key("ann"))
    second, third = (rotated(office, "--overlap=1h") for _ in range(2))
    _, gateway = office.site()
    assert [statuses(gateway, ["/models"], key) for key in (first, second, third)] == [{401}, {200}, {200}]

    office.output("keys", "revoke", "ann")
    eventually(lambda: statuses(gateway, ["/models"], second) == {401})


def test_erasing_removes_the_data_of_the_revoked_key_alone(any_office, monkeypatch):
    monkeypatch.setattr(erasure, "_REVOCATION_SECONDS", 0)
    monkeypatch.setattr(erasure, "_OBJECTS_PER_TRANSACTION", 1)
    sim, gateway = any_office.site()
    stored_paths(gateway, bearer(any_office.key("ann")), "a private matter")
    any_office.output("keys", "revoke", "ann")
    others = [bearer(key) for key in (any_office.key("ann"), any_office.key("bob"), OPERATOR_KEY)]
    kept = [stored_paths(gateway, key) for key in others]

    result = any_office.run("keys", "erase", "ann", "--yes", **gateway.variables)

    assert result.exit_code == 0 and "Erased 3 " in result.stderr and "Deleted 1 " in result.stderr
    assert len(sql(gateway, "SELECT id FROM objects")) == 9
    assert [file.data for file in sim.files.values()] == [b"Hi"] * 3
    assert not any(b"a private matter" in file.read_bytes() for file in any_office.lab.folder.glob("**/*.sqlite3*"))
    for key, paths in zip(others, kept, strict=True):
        assert statuses(gateway, paths, key) == {200}


def test_files_that_could_not_be_deleted_are_reported_and_deleted_on_the_next_run(office, monkeypatch):
    monkeypatch.setattr(erasure, "_REVOCATION_SECONDS", 0)
    sim, gateway = office.site()
    stored_paths(gateway, bearer(office.key("ann")))
    office.output("keys", "revoke", "ann")

    async def fail(self, file):
        raise GatewayError(ErrorCode.PROVIDER_FAILURE, "GigaChat is down.")

    with monkeypatch.context() as patch:
        patch.setattr(erasure.FileStore, "delete", fail)
        failed = office.run("keys", "erase", "ann", "--yes", **gateway.variables)
    assert failed.exit_code == 1 and "GigaChat is down" in failed.stderr and len(sim.files) == 1

    assert office.run("keys", "erase", "ann", "--yes", **gateway.variables).exit_code == 0
    assert not sim.files
