"""Stored data is removed when its owner deletes it or when it expires, and is never stored again."""

import json
import shutil
import threading
import time

import pytest
from sqlalchemy import create_engine, text

from gateway.cli.launch.private_gateway import _SETTINGS as LAUNCH_SETTINGS
from gateway.stateful.cleanup import delete_expired, run_cleanup
from gateway.store import usage
from gateway.store.access_rows import Budget
from gateway.store.migrations import m001_responses, m002_team
from tests.harness.gateway import eventually
from tests.harness.office import bearer, function
from tests.harness.samples import ROOT
from tests.simulators import Fault
from tests.stateful.helpers import chain, count, said, sql, texts

pytestmark = pytest.mark.clause("X8")

DAY = 24 * 3600
RELEASED = ROOT / "tests/fixtures/stored/0.1.0-with-keys"
OPERATOR = {"GATEWAY_API_KEY": "k"}
USAGE_LOG = {"GATEWAY_USAGE_LOG": "true"}
NO_LIMITS = {"GATEWAY_RETENTION_DAYS": "0", "GATEWAY_USAGE_RETENTION_DAYS": "0"}


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def age(gateway, days):
    gateway.run(gateway.app.services.access.usage.flush())
    seconds, milliseconds = days * DAY, days * DAY * 1000
    sql(gateway, f"UPDATE objects SET touched_at = touched_at - {seconds}, expires_at = expires_at - {seconds}")
    sql(gateway, f"UPDATE usage SET at = at - {milliseconds}, expires_at = expires_at - {milliseconds}")


def clean_up(gateway):
    gateway.run(delete_expired(gateway.app.services.responses.response_store))
    gateway.app.services.database.write_blocking(usage.prune, 90 * DAY, 100)


def statuses(gateway, *ids):
    paths = (f"/{'conversations' if each.startswith('conv') else 'responses'}/{each}" for each in ids)
    return [gateway.http.get(path).status_code for path in paths]


def old_usage_rows(gateway):
    return sql(gateway, f"SELECT count(*) FROM usage WHERE at < {int(time.time() - DAY) * 1000}")[0][0]


def test_a_conversation_outlasts_its_responses(site):
    sim, gateway = site
    conversation = gateway.sdk.conversations.create(items=[user("0", id="msg_0")]).id
    response = gateway.ask("1", conversation=conversation).response["id"]
    age(gateway, 29)
    assert statuses(gateway, conversation, response) == [200, 200]
    age(gateway, 4000)
    clean_up(gateway)
    assert (statuses(gateway, conversation, response), count(gateway, "objects")) == ([200, 404], 1)
    assert gateway.ask([{"type": "item_reference", "id": "msg_0"}], conversation=conversation).status == "completed"
    assert said(sim)[-2:] == ["Hello", "0"]


def test_a_gateway_with_a_shorter_retention_does_not_delete_the_data_of_another(lab, store_variables, restart):
    _, default = lab.site("gigachat-v1", store_variables | USAGE_LOG)
    permanent = restart(default, **NO_LIMITS)
    (kept,), (expired,) = chain(permanent, "1"), chain(default, "2")
    for gateway in (permanent, default):
        gateway.run(gateway.app.services.access.usage.flush())
    eventually(lambda: count(default, "usage") == 2)
    age(default, 100)
    clean_up(default)
    assert (statuses(default, kept, expired), count(default, "objects"), old_usage_rows(default)) == ([200, 404], 1, 1)


def test_the_gateway_of_launch_removes_nothing(lab):
    _, gateway = lab.site("gigachat-v1", LAUNCH_SETTINGS | USAGE_LOG)
    gateway.ask()
    eventually(lambda: count(gateway, "usage"))
    age(gateway, 100)
    gateway.run(run_cleanup(gateway.app.services.responses.response_store))
    gateway.app.services.access.usage._next_prune_at = 0
    gateway.run(gateway.app.services.access.usage._prune())
    assert (count(gateway, "objects"), old_usage_rows(gateway)) == (1, 1)


@pytest.fixture
def released(store_variables, tmp_path):
    """A database that 0.1.0 made, changed so that its data is 100 days old and its spending is of this month.

    For PostgreSQL, its rows are copied into that version's tables.
    """
    shutil.copytree(RELEASED, tmp_path / "data")
    file = create_engine(f"sqlite:///{tmp_path}/data/gateway.sqlite3")
    with file.begin() as source:
        source.execute(text(f"UPDATE objects SET touched_at = {time.time() - 100 * DAY} WHERE body IS NOT NULL"))
        source.execute(text(f"UPDATE usage SET at = {int(time.time() - 100 * DAY) * 1000}"))
        month, _ = Budget(1, "month").period(time.time())
        source.execute(text(f"UPDATE keys SET spent_since = {month} WHERE spent > 0"))
        if url := store_variables.get("GATEWAY_DATABASE_URL"):
            server = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
            with server.begin() as target:
                target.execute(text("CREATE TABLE migrations (name TEXT PRIMARY KEY)"))
                target.execute(text("INSERT INTO migrations VALUES ('m001_responses'), ('m002_team')"))
                for step in (m001_responses, m002_team):
                    step.upgrade(target)
                    for table in step.metadata.sorted_tables:
                        for each in source.execute(table.select()).mappings():
                            target.execute(table.insert(), dict(each))
            server.dispose()
    file.dispose()
    return json.loads((RELEASED / "made.json").read_text())


@pytest.mark.clause("R10")
def test_a_released_database_opens_whole_and_keeps_the_retention_of_its_gateway(
    released, lab, store_variables, restart
):
    _, permanent = lab.site("gigachat-v1", store_variables | NO_LIMITS | OPERATOR)
    permanent.run(delete_expired(permanent.app.services.responses.response_store))
    permanent.app.services.database.write_blocking(usage.prune, 0, 100)
    default = restart(permanent, GATEWAY_RETENTION_DAYS="30")
    clean_up(default)
    assert [default.http.get(f"/responses/{each['id']}").json() for each in released["responses"]] == released[
        "responses"
    ]
    assert (count(default, "objects"), old_usage_rows(default)) == (8, len(released["usage"]))


@pytest.mark.clause("R10")
def test_a_released_database_keeps_its_keys_their_data_and_spending_and_the_usage_log(released, any_office):
    def without(name, rows):
        return sorted(json.dumps({**row, name: None}, sort_keys=True) for row in rows)

    old_rows = [row | {"member": None, "refused": None} for row in released["usage"]]
    assert without("at", any_office.data("usage", "--requests", "100")) == without("at", old_rows)
    keys = any_office.data("keys", "list")
    assert [{name: key[name] for name in old} for key, old in zip(keys, released["keys"], strict=True)] == released[
        "keys"
    ]

    sim, gateway = any_office.site(variables=NO_LIMITS)
    ann, bob = (bearer(released["secrets"][name]) for name in ("ann", "bob"))
    response, conversation = released["key_response"], released["key_conversation"]
    assert gateway.ask(headers=bob).http.status_code == 401
    assert statuses(gateway, response["id"], conversation) == [404, 404]  # They are not the operator's.
    assert gateway.http.get(f"/responses/{response['id']}", headers=ann).json() == response
    assert texts(gateway.http.get(f"/conversations/{conversation}/items", headers=ann).json()) == ["Ann's note"]
    assert gateway.ask(tools=[function("write_file")], headers=ann).http.status_code == 403

    # The key has spent 999 of its 1,000 tokens, so one more turn uses up the budget.
    assert gateway.ask("Third", previous_response_id=response["id"], headers=ann).status == "completed"
    assert said(sim) == ["First", "One.", "Second", "Two.", "Third"]
    eventually(lambda: sql(gateway, "SELECT max(spent) FROM keys")[0][0] > 999)
    assert gateway.ask(headers=ann).http.status_code == 429


def test_in_a_released_database_responses_expire_and_conversations_do_not(released, lab, store_variables):
    _, gateway = lab.site("gigachat-v1", store_variables | OPERATOR)
    ids = released["conversation"], released["responses"][0]["id"]
    assert statuses(gateway, *ids) == [200, 404]
    clean_up(gateway)
    assert (statuses(gateway, *ids), count(gateway, "objects"), old_usage_rows(gateway)) == ([200, 404], 2, 0)
    assert texts(gateway.http.get(f"/conversations/{ids[0]}/items?order=asc").json())[0] == "I am Ann."


@pytest.mark.parametrize("what", ["chain", "conversation", "item", "expired"])
def test_deleted_text_is_in_no_file_while_the_gateway_runs(lab, what):
    _, gateway = lab.site("gigachat-v1")
    gateway.sdk.conversations.create(items=[user("kept text")])
    if what in ("chain", "expired"):
        ids = chain(gateway, "secret text", "2")
        if what == "expired":
            age(gateway, 31)
            gateway.run(delete_expired(gateway.app.services.responses.response_store))
        else:
            assert [gateway.http.delete(f"/responses/{each}").status_code for each in ids] == [200, 200]
    else:
        conversation = gateway.sdk.conversations.create(items=[user("secret text", id="msg_1")]).id
        gateway.http.delete(f"/conversations/{conversation}{'/items/msg_1' if what == 'item' else ''}")
    on_disk = b"".join(file.read_bytes() for file in gateway.app.services.database.settings.folder.iterdir())
    assert b"kept text" in on_disk and b"secret text" not in on_disk


@pytest.mark.parametrize(("paths", "left"), [(["/items/msg_1"], ["kept"]), (["/items/msg_1", ""], [])])
def test_what_is_deleted_from_a_conversation_during_a_turn_is_not_stored_again(site, paths, left):
    sim, gateway = site
    conversation = gateway.sdk.conversations.create(items=[user("secret", id="msg_1"), user("kept")]).id

    def delete(seen):
        for path in paths:
            gateway.http.delete(f"/conversations/{conversation}{path}").raise_for_status()
        return "Answer"

    sim.brain = delete
    response = gateway.ask("question", conversation=conversation).response["id"]
    assert texts(gateway.http.get(f"/responses/{response}/input_items?order=asc").json()) == [*left, "question"]


@pytest.mark.parametrize(
    ("deleter", "answer", "afterwards"),
    [("same process", 200, 404), ("replica", 404, 404), ("other key", 404, 200), ("other key first", 200, 404)],
)
def test_a_response_deleted_while_it_streams_is_not_stored(site, restart, deleter, answer, afterwards):
    sim, gateway = site
    other = restart(gateway) if deleter == "replica" else gateway
    stateful, stored = gateway.app.services.responses, threading.Event()
    store = stateful._store_response

    async def store_and_tell(*arguments):
        await store(*arguments)
        stored.set()

    stateful._store_response = store_and_tell
    sim.script(Fault.stall())
    with gateway.sdk.responses.create(**gateway.body(), stream=True) as stream:
        response = next(events := iter(stream)).response.id
        for owner in ("another", "not_the_operator") if deleter.startswith("other key") else ():
            with pytest.raises(Exception, match="no such response"):
                gateway.run(stateful.delete(owner, response))
        if deleter != "other key":
            assert [other.http.delete(f"/responses/{response}").status_code for _ in range(2)] == [answer, 404]
        assert not stored.is_set()
        events.close()
    assert stored.wait(30)
    assert (statuses(gateway, response), count(gateway, "items") > 0) == ([afterwards], afterwards == 200)
