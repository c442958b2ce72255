"""The database itself: its file, its migrations, and what happens when it fails."""

import asyncio
import json
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest
from sqlalchemy import text

from gateway.core.envelope import ProviderState, decode_state, decode_state_from_call_id, decode_summary_from_envelope
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.store import migrations
from gateway.store.database import Database
from gateway.store.errors import StoreError
from gateway.store.settings import read_store_settings
from tests.harness.gateway import Gateway, eventually
from tests.harness.postgres import Postgres
from tests.harness.process import Process
from tests.harness.samples import ROOT
from tests.simulators import Reply
from tests.stateful.helpers import chain, ended, said, socket_to, sql, texts

FIXTURES = ROOT / "tests" / "fixtures" / "stored"
# With a key, the gateway need not ask the database who may call.
KEYED = {"GATEWAY_API_KEY": "key", "GATEWAY_DATABASE_TIMEOUT_SECONDS": "0.3"}


def database_at(variables):
    return closing(Database(read_store_settings(Environment(variables))))


def file_of(gateway):
    return gateway.app.services.database.settings.file


def assert_only_storing_fails(sim, gateway, cause):
    first = gateway.stream()  # It reaches the provider, unless a background task has already found the failure.
    assert cause in first.error["message"]
    assert first.http.status_code == 503 or (first.status, first.response["store"]) == ("failed", False)
    calls = len(sim.requests)
    for refused in (gateway.ask(), gateway.stream(), gateway.ask(background=True)):
        assert (refused.http.status_code, refused.error["code"]) == (503, "internal_error")
        assert cause in refused.error["message"]
    ready = gateway.http.get("/ready")
    assert (len(sim.requests), ready.status_code, ready.json()["database"]) == (calls, 200, "unavailable")
    assert gateway.ask(store=False).text == "Hello"


def test_the_file_is_made_on_first_use_and_only_its_owner_can_read_it(lab):
    _, gateway = lab.site("gigachat-v1", {"GATEWAY_USAGE_LOG": "false"})
    gateway.ask(store=False, headers={"Idempotency-Key": "one"})
    folder = file_of(gateway).parent
    assert not folder.exists()
    gateway.ask()
    assert folder.stat().st_mode & 0o777 == 0o700
    assert [file.stat().st_mode & 0o777 for file in folder.iterdir()] == [0o600] * 3


def test_what_is_unstored_or_deleted_is_not_on_disk(lab):
    sim, profile = lab.profile("gigachat-v1")
    sim.brain = lambda seen: seen.text
    with Gateway(lab.variables(profile), model="gw-model") as gateway:
        gateway.ask("unstored secret", previous_response_id=gateway.ask("kept").response["id"], store=False)
        with socket_to(gateway) as socket:
            socket.ask("socket secret")
        job = gateway.ask("deleted secret", background=True, headers={"Idempotency-Key": "one"}).response["id"]
        gateway.sdk.responses.delete(ended(gateway, job)["id"])
    on_disk = b"".join(file.read_bytes() for file in file_of(gateway).parent.iterdir())
    assert b"kept" in on_disk and b" secret" not in on_disk


def test_the_start_does_not_load_the_database_library():
    program = (
        "import sys, gateway.cli.commands.serve as s; e = s.Environment({});"
        "s.App(e, s.read_settings(e), s.load_routes(e)); sys.exit('sqlalchemy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=False).returncode == 0


@pytest.mark.parametrize(
    "variables", [{"GATEWAY_DATABASE_URL": "mysql://root:hunter2@db/x"}, {"GATEWAY_RETENTION_DAYS": "30d"}]
)
def test_a_bad_setting_is_named_and_not_quoted(variables):
    with pytest.raises(ConfigError, match=next(iter(variables))) as refused:
        read_store_settings(Environment(variables))
    assert "hunter2" not in str(refused.value)


def test_replicas_that_start_together_migrate_once(store_variables):
    together = threading.Barrier(6)

    def start(_):
        with database_at(store_variables) as database:
            together.wait()
            return database.write_blocking(migrations.pending)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(start, range(6))) == [[]] * 6


@pytest.mark.clause("R10")
def test_a_newer_database_is_refused_and_left_untouched(store_variables, tmp_path):
    with database_at(store_variables) as database:
        database.write_blocking(
            lambda connection: connection.execute(text("INSERT INTO migrations VALUES ('m999_later')"))
        )
    before = {file: file.read_bytes() for file in tmp_path.glob("data/*")}
    with database_at(store_variables) as database, pytest.raises(StoreError, match="newer version") as refused:
        database.write_blocking(migrations.pending)
    assert refused.value.status == 424
    assert {file: file.read_bytes() for file in tmp_path.glob("data/*")} == before


@pytest.mark.parametrize(("path", "cause"), [("data", "GATEWAY_DATA_DIR"), ("data/gateway.sqlite3", "damaged")])
def test_a_folder_or_a_file_that_cannot_be_a_database_is_reported_and_left_unchanged(lab, tmp_path, path, cause):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("Someone's notes. " * 100)
    _, gateway = lab.site("gigachat-v1", KEYED)
    answer = gateway.ask()
    assert answer.http.status_code == 424 and cause in answer.error["message"]
    assert gateway.ask(store=False).text == "Hello"
    assert (tmp_path / path).read_text() == "Someone's notes. " * 100


def test_a_locked_file_fails_what_must_be_stored_and_nothing_else(lab):
    sim, gateway = lab.site("gigachat-v1", KEYED)
    (first,) = chain(gateway, "1")
    with closing(sqlite3.connect(file_of(gateway))) as other:
        other.execute("BEGIN IMMEDIATE")
        assert_only_storing_fails(sim, gateway, "locked")
        assert gateway.ask(previous_response_id=first, store=False).text == "Hello"
    assert gateway.ask(previous_response_id=first).text == "Hello"


def test_a_query_does_not_block_the_event_loop(lab):
    _, gateway = lab.site("gigachat-v1")
    entered, done = threading.Event(), threading.Event()
    work = gateway.app.services.database.write(lambda connection: (entered.set(), done.wait(30)))
    working = asyncio.run_coroutine_threadsafe(work, gateway.loop)
    entered.wait(30)
    assert gateway.ask(store=False).text == "Hello" and not working.done()
    done.set()


def test_in_a_batch_of_writes_only_the_one_that_raises_is_rolled_back(store_variables):
    def add(connection, number):
        connection.execute(text("INSERT INTO numbers VALUES (:number)"), {"number": number})
        return 6 // number

    async def add_all():
        return await asyncio.gather(
            *(database.write(add, number) for number in (1, 2, 0, 3, 3, 6)), return_exceptions=True
        )

    with database_at(store_variables) as database:
        database.write_blocking(
            lambda connection: connection.execute(text("CREATE TABLE numbers (number INTEGER UNIQUE)"))
        )
        outcomes = [
            type(each).__name__ if isinstance(each, Exception) else str(each) for each in asyncio.run(add_all())
        ]
        kept = database.write_blocking(lambda connection: connection.scalars(text("SELECT number FROM numbers")).all())
    assert sorted(outcomes) == ["1", "2", "3", "6", "IntegrityError", "ZeroDivisionError"]
    assert sorted(kept) == [1, 2, 3, 6]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits the files of another process")
def test_a_full_disk_fails_what_must_be_stored_and_loses_nothing(lab, tmp_path):
    sim, profile = lab.profile("gigachat-v1")
    with Process(tmp_path, lab.variables(profile) | KEYED, "--port", "0") as gateway:
        (first,) = chain(gateway.serving(), "1")
        _, most = resource.prlimit(gateway.child.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(gateway.child.pid, resource.RLIMIT_FSIZE, (20_000, most))
        assert_only_storing_fails(sim, gateway, "Remove other files from that disk")
        assert "Remove other files" in gateway.http.delete(f"/responses/{first}").text
        resource.prlimit(gateway.child.pid, resource.RLIMIT_FSIZE, (most, most))
        chain(gateway, "2", after=first)
        assert gateway.http.get("/ready").json()["database"] == "ok"
        assert gateway.http.delete(f"/responses/{first}").status_code == 200
    assert said(sim) == ["1", "Hello", "2"]


def test_a_database_that_goes_away_fails_what_must_be_stored_until_it_is_back(lab):
    with Postgres() as server:
        url = server.new_database().replace("gateway@", "gateway:hunter2@")
        sim, profile = lab.profile("gigachat-v1")
        variables = {"GATEWAY_API_KEY": "key", "GATEWAY_DATABASE_URL": url}
        with Gateway(lab.variables(profile) | variables, model="gw-model") as gateway:
            gone = threading.Event()
            sim.script(Reply("Hello"))
            sim.brain = lambda seen: gone.wait(30) and "Hello"
            (first,) = chain(gateway, "1")
            job = gateway.ask(background=True).response["id"]
            eventually(lambda: sim.in_flight)
            server.stop()
            gone.set()
            assert_only_storing_fails(sim, gateway, "PostgreSQL is down")
            assert "hunter2" not in gateway.ask(previous_response_id=first).http.text
            with socket_to(gateway, additional_headers={"x-api-key": "key"}) as socket:
                assert socket.ask(previous_response_id=first)["error"]["code"] == "previous_response_not_found"
            server.start()
            assert ended(gateway, job)["status"] == "completed"
            assert gateway.ask(previous_response_id=first).text == "Hello"


def talk(gateway, client, seen, turns):
    """Continue a chain until the gateway dies, and record each response that was completed."""
    previous = None
    with suppress(httpx.TransportError):
        for _ in range(turns):
            body = gateway.body(previous_response_id=previous, stream=True, background=client == 0)
            with gateway.http.stream("POST", "/responses", json=body) as reply:
                for line in reply.iter_lines():
                    if line.startswith('data: {"type":"response.completed"'):
                        seen.append(response := json.loads(line[6:])["response"])
                        previous = response["id"]


def kill_under_load(gateway, seen, moment):
    with ThreadPoolExecutor(6) as pool:
        talks = [pool.submit(talk, gateway, client, seen, 200) for client in range(6)]
        eventually(lambda: len(seen) >= moment, 60)
        gateway.child.kill()
    return [each.result() for each in talks]


@pytest.mark.pitfall(12)
def test_every_response_whose_end_was_seen_survives_kill_9(lab, tmp_path, store_variables):
    _, profile = lab.profile("gigachat-v1", profile={"concurrency": 8})
    variables = lab.variables(profile) | store_variables | {"GATEWAY_LEASE_SECONDS": "1"}
    chance, seen = random.Random(6), []
    for _ in range(2 if "GATEWAY_DATABASE_URL" in variables else 6):
        with Process(tmp_path, variables, "--port", "0") as doomed:
            kill_under_load(doomed.serving(), seen, len(seen) + chance.randint(1, 25))
    gateway = lab.gateway(variables)
    assert [gateway.http.get(f"/responses/{response['id']}").json() for response in seen] == seen
    sql(gateway, "UPDATE jobs SET alive_until = alive_until - 31")
    statuses = {
        gateway.http.get(f"/responses/{each}").json()["status"] for (each,) in sql(gateway, "SELECT id FROM objects")
    }
    assert statuses <= {"completed", "failed"}


@pytest.mark.clause("R10")
@pytest.mark.parametrize("version", sorted(folder.name for folder in FIXTURES.iterdir()))
def test_the_store_of_every_version_opens_and_is_not_rewritten(lab, tmp_path, version):
    def content():
        with closing(sqlite3.connect(tmp_path / "data" / "gateway.sqlite3")) as file:
            return [file.execute(f"SELECT body FROM {table}").fetchall() for table in ("objects", "items", "events")]

    shutil.copytree(FIXTURES / version, tmp_path / "data")
    made, before = json.loads((FIXTURES / version / "made.json").read_text()), content()
    sim, gateway = lab.site("gigachat-v1", {"GATEWAY_RETENTION_DAYS": "0", "GATEWAY_API_KEY": "k"})
    for response in made["responses"]:
        assert gateway.http.get(f"/responses/{response['id']}").json() == response
    assert content() == before
    for field, kept, history in made["histories"]:
        assert gateway.ask("And now?", **{field: kept}).status == "completed"
        assert all(each in sim.requests[-1].seen.text for each in history)
    assert texts(gateway.http.get(f"/conversations/{made['conversation']}/items?order=asc").json())[0] == "I am Ann."
    assert b"response.completed" in gateway.http.get(f"/responses/{made['job']}?stream=true").content


@pytest.mark.clause("A10")
@pytest.mark.parametrize("version", sorted(folder.name for folder in FIXTURES.iterdir()))
def test_the_envelopes_of_every_version_open(version):
    envelopes = json.loads((FIXTURES / version / "made.json").read_text())["envelopes"]
    assert decode_summary_from_envelope(envelopes["summary"]) == "Её зовут Ann."
    assert decode_state(envelopes["reasoning"]) == ProviderState(b"\x01\x02\x03\x04", b"signed \xff thinking")
    assert decode_state_from_call_id(envelopes["call_id"]) == ProviderState(b"\x01\x02\x03\x04", b"state id")


def test_a_store_that_cannot_be_opened_costs_no_provider_call(lab):
    (lab.folder / "data").mkdir()
    (lab.folder / "data/gateway.sqlite3").write_bytes(b"not a database" * 100)
    sim, gateway = lab.site("gigachat-v1", {"GATEWAY_API_KEY": "k"})
    assert (gateway.stream().http.status_code, sim.requests) == (424, [])
    assert gateway.ask(store=False).status == "completed"
