"""`gateway copy-store`: from SQLite to a real PostgreSQL."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from sqlalchemy import MetaData, text

from gateway.store.access_rows import Budget
from tests.harness.office import bearer, function
from tests.stateful.helpers import chain, said, texts
from tests.store.test_store import FIXTURES, database_at

RELEASED = FIXTURES / "0.1.0-with-keys"
MADE = json.loads((RELEASED / "made.json").read_text())


@pytest.fixture
def file(tmp_path):
    shutil.copytree(RELEASED, tmp_path / "data")
    file = tmp_path / "data/gateway.sqlite3"
    change(file, f"UPDATE keys SET spent_since = {Budget(1, 'month').period(time.time())[0]} WHERE spent > 0")
    return file


def change(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


def rows_of(variables):
    def read(connection):
        (schema := MetaData()).reflect(connection)
        return {name: set(connection.execute(table.select())) for name, table in schema.tables.items()}

    with database_at(variables) as database:
        return database.write_blocking(read)


@pytest.mark.clause("R10")
def test_the_keys_and_data_of_a_released_database_work_after_the_copy(file, replicated, caplog):
    before = file.read_bytes()
    assert "keys: 2" in replicated.output("copy-store")
    assert file.read_bytes() == before
    assert rows_of(replicated.store) == rows_of({"GATEWAY_DATA_DIR": str(file.parent)})

    sim, gateway = replicated.site(variables={"GATEWAY_RETENTION_DAYS": "0"})
    ann, bob = (bearer(MADE["secrets"][name]) for name in ("ann", "bob"))
    response, conversation = MADE["key_response"], MADE["key_conversation"]
    assert [gateway.http.get(f"/responses/{each['id']}").json() for each in MADE["responses"]] == MADE["responses"]
    assert b"response.completed" in gateway.http.get(f"/responses/{MADE['job']}?stream=true").content
    assert gateway.ask(headers=bob).http.status_code == 401
    assert gateway.http.get(f"/responses/{response['id']}").status_code == 404
    assert texts(gateway.http.get(f"/conversations/{conversation}/items", headers=ann).json()) == ["Ann's note"]
    assert gateway.ask(tools=[function("write_file")], headers=ann).http.status_code == 403
    # The key has spent 999 of its 1,000 tokens.
    assert gateway.ask("Third", previous_response_id=response["id"], headers=ann).status == "completed"
    assert said(sim) == ["First", "One.", "Second", "Two.", "Third"]
    assert gateway.ask(headers=ann).http.status_code == 429
    assert "run `gateway copy-store`" in caplog.text


def test_a_later_table_and_a_child_that_is_stored_before_its_parent_are_copied(office, postgres):
    _, gateway = office.site()
    first, _ = chain(gateway, "NUL \0, tab \t, \\N", "Снег")
    office.rows(gateway, 2)
    target = {"GATEWAY_DATABASE_URL": postgres.new_database()}
    change(
        gateway.app.services.database.settings.file,
        f"UPDATE objects SET rowid = 99 WHERE id = '{first}';"
        "CREATE TABLE later (id INTEGER PRIMARY KEY, note TEXT); INSERT INTO later VALUES (7, 'a' || char(0));",
    )
    assert "tables that are not the gateway's: later" in office.run("copy-store", **target).output

    with database_at(target) as database:
        database.write_blocking(lambda db: db.execute(text("CREATE TABLE later (id SERIAL PRIMARY KEY, note TEXT)")))
        assert office.run("copy-store", **target).exit_code == 0
        database.write_blocking(lambda db: db.execute(text("INSERT INTO later (note) VALUES ('b')")))
    assert rows_of(target) == rows_of(office.store) | {"later": {(7, "a\ufffd"), (8, "b")}}


def test_a_database_that_has_rows_is_refused_and_left_unchanged(file, replicated):
    replicated.key("carl")
    before = rows_of(replicated.store)
    result = replicated.run("copy-store")
    assert (result.exit_code, "already has rows in the table keys" in result.output) == (1, True)
    assert rows_of(replicated.store) == before


def test_a_copy_that_fails_leaves_the_target_empty_and_can_be_repeated(file, replicated):
    change(file, "INSERT INTO jobs VALUES ('resp_secret', 0)")
    result = replicated.run("copy-store")
    assert result.exit_code == 1 and "Nothing was copied" in result.output and "secret" not in result.output
    assert [name for name, rows in rows_of(replicated.store).items() if rows] == ["migrations"]
    change(file, "DELETE FROM jobs WHERE object_id = 'resp_secret'")
    assert replicated.run("copy-store", str(file)).exit_code == 0


def test_a_missing_source_or_target_is_named(office):
    assert "Set GATEWAY_DATABASE_URL" in office.run("copy-store").output
    assert "There is no database at" in office.run("copy-store", GATEWAY_DATABASE_URL="postgresql://127.0.0.1:1").output
