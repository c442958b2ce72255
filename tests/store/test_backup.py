"""`gateway backup`, and restoring what it made."""

import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.harness.gateway import eventually
from tests.harness.office import bearer
from tests.harness.samples import ROOT

RELEASED = ROOT / "tests/fixtures/stored/0.1.0/gateway.sqlite3"


@pytest.fixture
def database(office):
    return office.lab.folder / "data/gateway.sqlite3"


def dump(file):
    with closing(sqlite3.connect(file)) as connection:
        return list(connection.iterdump())


def restored(office, gateway, file):
    folder = office.lab.folder / "restored"
    folder.mkdir()
    shutil.copyfile(file, folder / "gateway.sqlite3")
    return office.lab.gateway({**gateway.variables, "GATEWAY_DATA_DIR": str(folder)}, **gateway.defaults)


def test_a_backup_under_load_restores_every_key_and_every_acknowledged_response(office, tmp_path):
    keys = [office.key(f"user{number}") for number in range(4)]
    _, gateway = office.site()
    acknowledged, done = [], threading.Event()

    def talk(key):
        previous = None
        for _ in range(200):
            response = gateway.ask(previous_response_id=previous, headers=bearer(key)).response
            acknowledged.append((key, response))
            previous = response["id"]
            if done.is_set():
                return

    with ThreadPoolExecutor(len(keys)) as pool:
        clients = [pool.submit(talk, key) for key in keys]
        eventually(lambda: len(acknowledged) >= 20, 60)
        before = acknowledged[:]
        office.output("backup", str(tmp_path / "backup"))
        done.set()
    for client in clients:
        client.result()

    again = restored(office, gateway, tmp_path / "backup")
    for key, response in before:
        assert again.http.get(f"/responses/{response['id']}", headers=bearer(key)).json() == response
    assert [again.ask(headers=bearer(key)).status for key in keys] == ["completed"] * 4
    assert again.ask(headers=bearer("wrong")).http.status_code == 401
    with closing(sqlite3.connect(tmp_path / "restored/gateway.sqlite3")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_change_of_keys_is_in_the_main_file_at_once(office, database, tmp_path):
    _, gateway = office.site()
    gateway.ask()  # The gateway now holds the database open, so no command's exit makes a checkpoint.
    kept, revoked = office.key("ann"), office.key("bob")
    office.output("keys", "revoke", "bob")

    again = restored(office, gateway, database)

    assert [again.ask(headers=bearer(key)).http.status_code for key in (kept, revoked)] == [200, 401]


def test_a_backup_is_one_private_file_and_migrates_nothing(office, database, tmp_path):
    database.parent.mkdir()
    shutil.copyfile(RELEASED, database)
    before = dump(database)
    (folder := tmp_path / "копии 100% #1?").mkdir()

    office.output("backup", str(folder / "backup"))

    assert [(file.name, file.stat().st_mode & 0o777) for file in folder.iterdir()] == [("backup", 0o600)]
    assert dump(folder / "backup") == dump(database) == before


def test_an_existing_file_is_replaced_only_with_force(office, database, tmp_path):
    office.key("ann")
    (target := tmp_path / "notes").write_text("Notes")

    result = office.run("backup", str(target))
    assert result.exit_code == 1 and "--force" in result.stderr and target.read_text() == "Notes"

    office.output("backup", "--force", str(target))
    assert dump(target) == dump(database) and target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("data/gateway.sqlite3", "the database itself"),
        ("data/gateway.sqlite3-wal", "the database itself"),
        ("link", "the database itself"),
        ("data", "is not a file"),
        ("missing/backup", "No such file or directory"),
        ("other", "another database"),
    ],
)
def test_a_target_that_cannot_be_a_backup_is_refused_even_with_force(office, database, tmp_path, name, cause):
    office.key("ann")
    (tmp_path / "link").symlink_to(database)
    (tmp_path / "other-wal").write_text("The log of another database")
    before = dump(database)

    result = office.run("backup", "--force", str(tmp_path / name))

    assert result.exit_code == 1 and cause in result.stderr
    assert dump(database) == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "There is no database"), (b"", "is empty"), (b"Someone's notes. " * 100, "not a database")],
    ids=["missing", "empty", "damaged"],
)
def test_a_failed_backup_keeps_the_earlier_one(office, database, tmp_path, content, cause):
    if content is not None:
        database.parent.mkdir()
        database.write_bytes(content)
    (folder := tmp_path / "backups").mkdir()
    (folder / "last").write_text("The earlier backup")

    result = office.run("backup", "--force", str(folder / "last"))

    assert result.exit_code == 1 and cause in result.stderr
    assert [file.read_text() for file in folder.iterdir()] == ["The earlier backup"]
    assert database.exists() == (content is not None)


def test_on_postgresql_the_command_names_pg_dump(office, tmp_path):
    result = office.run(
        "backup", str(tmp_path / "backup"), GATEWAY_DATABASE_URL="postgresql://me:PLANTED@127.0.0.1:9/x"
    )

    assert result.exit_code == 1 and "pg_dump" in result.stderr and "PLANTED" not in result.stderr
