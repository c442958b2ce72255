"""A database that is read-only, damaged or frozen for a time."""

import asyncio
import sqlite3
import sys
import threading
from contextlib import closing

import pytest
from sqlalchemy import text

from gateway.store.errors import StoreError
from tests.harness.gateway import eventually
from tests.harness.office import bearer
from tests.simulators import Reply
from tests.stateful.helpers import chain
from tests.store.test_store import KEYED, database_at, file_of

# Root ignores the modes of files, so the gateway first gives up all of its capabilities.
WITHOUT_CAPABILITIES = (
    "import ctypes; ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)());"
    "from gateway.cli import main; main()"
)


@pytest.mark.skipif(sys.platform != "linux", reason="it drops Linux capabilities")
@pytest.mark.parametrize("folder_mode", [0o700, 0o500])
def test_a_database_that_was_read_only_at_the_start_works_once_it_is_writable(office, serve, folder_mode):
    office.key("ann")
    sim, profile = office.lab.profile("gigachat-v1")
    file = office.lab.folder / "data/gateway.sqlite3"
    file.chmod(0o400)
    file.parent.chmod(folder_mode)
    gateway = serve(office.variables(profile), program=("-c", WITHOUT_CAPABILITIES))

    assert ([gateway.stream().http.status_code for _ in range(2)], sim.requests) == ([424, 424], [])
    assert gateway.http.get("/ready").json()["database"] == "unavailable"
    file.parent.chmod(0o700)
    file.chmod(0o600)
    eventually(lambda: gateway.ask().http.status_code == 200)
    assert gateway.http.get("/ready").json()["database"] == "ok"


def test_ready_shows_a_recovery_although_no_request_needs_the_database(lab, monkeypatch):
    monkeypatch.setattr("gateway.store.database._RECOVERY_CHECK_INTERVAL", 0.01)
    _, gateway = lab.site("gigachat-v1", KEYED)
    chain(gateway, "1")
    with closing(sqlite3.connect(file_of(gateway))) as other:
        other.execute("BEGIN IMMEDIATE")
        assert gateway.ask().http.status_code == 503
        assert gateway.http.get("/ready").json()["database"] == "unavailable"
    eventually(lambda: gateway.http.get("/ready").json()["database"] == "ok")


def test_a_frozen_server_fails_what_needs_it_and_other_requests_go_on(replicated, postgres):
    key = bearer(replicated.key("ann", "--at-once=2", "--budget=1M/day"))
    sim, first = replicated.site(variables={"GATEWAY_DATABASE_TIMEOUT_SECONDS": "1"})
    sim.brain = lambda seen: Reply("Hello", usage=(40, 20))
    gateways = first, replicated.replica(first)
    assert [gateway.ask(headers=key).text for gateway in gateways] == ["Hello"] * 2
    eventually(lambda: replicated.data("keys", "list")[0]["spent"] == 120)

    with postgres.frozen():
        assert [gateway.ask(headers=key, store=False).text for gateway in gateways] == ["Hello"] * 2
        refused = first.ask(headers=key | {"idempotency-key": "one"}), first.ask(), first.ask(headers=bearer("gwk_new"))
        assert [reply.http.status_code for reply in refused] == [503] * 3
        assert "did not answer in 1 s" in refused[1].error["message"] and len(sim.requests) == 4

    eventually(lambda: all(gateway.ask().http.status_code == 200 for gateway in gateways))
    eventually(lambda: replicated.data("keys", "list")[0]["spent"] >= 240)
    assert replicated.data("keys", "list")[0]["spent"] == 240


def test_a_write_that_timed_out_is_not_committed_later(postgres):
    variables, resume = KEYED | {"GATEWAY_DATABASE_URL": postgres.new_database()}, threading.Event()

    def slow(connection):
        connection.execute(text("INSERT INTO numbers VALUES (1)"))
        resume.wait(30)

    with database_at(variables) as database:
        database.write_blocking(lambda connection: connection.execute(text("CREATE TABLE numbers (number INTEGER)")))
        with pytest.raises(StoreError, match="did not answer"):
            asyncio.run(database.write(slow))
        resume.set()
    with database_at(variables) as database:
        assert database.write_blocking(lambda connection: connection.scalar(text("SELECT count(*) FROM numbers"))) == 0


def test_a_frozen_server_does_not_block_the_shutdown(postgres):
    with database_at(KEYED | {"GATEWAY_DATABASE_URL": postgres.new_database()}) as database:
        database.write_blocking(lambda connection: None)
        with postgres.frozen():
            with pytest.raises(StoreError, match="did not answer"):
                asyncio.run(database.read(lambda connection: None))
            (closing_thread := threading.Thread(target=database.close)).start()
            closing_thread.join(30)
            assert not closing_thread.is_alive()
