"""The rows of the usage log, and `gateway usage`."""

import csv
import io
import json
import logging
import sqlite3
import time
from collections import Counter

import pytest

from gateway.access.commands import open_database
from gateway.access.usage import log
from gateway.access.usage.tool_content import Redactor
from gateway.core.environment import Environment
from gateway.store import usage
from gateway.store.access_rows import UsageFilter, UsageRow
from gateway.store.migrations.m006_usage_details import usage as table
from tests.harness.gateway import Gateway, eventually
from tests.harness.office import OPERATOR_KEY, bearer, function
from tests.harness.sites import ALIAS
from tests.simulators import Call, Fault, Reply
from tests.stateful.helpers import result_of, socket_to

DAY = 86_400


def plant(office, *rows, retention=None):
    defaults = {"key": "ann", "endpoint": "POST /responses", "status": 200, "finish": "stop", "total_ms": 1}
    entries = [
        UsageRow(**{**defaults, "id": f"req_{n}", **row, "at": int(row["at"] * 1000)}) for n, row in enumerate(rows)
    ]
    with open_database(Environment(office.store)) as database:
        database.write_blocking(usage.append, entries, retention)
        database.write_blocking(usage.append, entries, retention)  # As after a commit whose answer was lost.


def test_the_fields_of_a_row_are_the_columns_of_the_table():
    assert set(UsageRow.__struct_fields__) == set(table.c.keys())


@pytest.mark.parametrize("count", [1, 255, 256, 777])
def test_a_batch_of_any_size_is_written_once_and_whole(any_office, count):
    now = time.time()
    plant(any_office, *({"at": now, "total_ms": n, "message": "it's ?, :a"} for n in range(count)))
    with open_database(Environment(any_office.store)) as database:
        rows = database.write_blocking(usage.latest, UsageFilter(), 1000)
    assert sorted((row.total_ms, row.message) for row in rows) == [(n, "it's ?, :a") for n in range(count)]


def test_a_row_has_every_known_field_of_a_request(any_office):
    prices = {"input": 2, "output": 10, "cached_input": 0.5}
    sim, gateway = any_office.site("openai-chat", model_keys={"prices": prices})
    sim.script(Reply(calls=[Call("weather", {})], usage=(1000, 200, 400, 50)))

    reply = gateway.stream(
        tools=[function("weather")], text={"verbosity": "low"}, include=[], headers=bearer(any_office.key("ann"))
    )

    (row,) = any_office.rows(gateway, 1)
    assert 0 <= row.pop("queued_ms") <= row.pop("first_token_ms") <= row.pop("total_ms")
    assert row.pop("at").endswith("Z") and set(row.pop("rules")) == reply.rules
    assert row == {
        "id": reply.http.headers["x-request-id"],
        "key": "ann",
        "endpoint": "POST /responses",
        "alias": ALIAS,
        "route": "openai-chat-1",
        "handler": "normalized_bridge",
        "status": 200,
        "finish": "stop",
        "error": None,
        "message": None,
        "input_tokens": 1000,
        "cached_tokens": 400,
        "output_tokens": 200,
        "reasoning_tokens": 50,
        "cost": (600 * 2 + 400 * 0.5 + 200 * 10) / 1e6,
        "tools": ["weather"],
        "tool_content": [],
        "member": None,
        "refused": None,
    }


@pytest.mark.clause("S2")
def test_failures_and_disconnects_have_rows_and_unknown_tokens_are_null(office):
    sim, gateway = office.site(variables={"GATEWAY_API_KEY": ""})
    sim.script(Reply("Hello", usage=None), Fault.status(400), Fault.cut(1), Fault.stall(1))

    assert gateway.ask(service_tier="flex").rules
    gateway.ask(), gateway.stream(), gateway.ask(model="nothing"), gateway.ask(headers={"origin": "https://a.example"})
    for path in ("/health", "/metrics", "/ui", "/ui/status"):
        assert gateway.http.get(path).status_code == 200
    with gateway.dial():
        eventually(lambda: len(sim.requests) == 4)

    rows = office.rows(gateway, 6)
    assert sorted((row["status"], row["error"] or "") for row in rows) == [
        (200, ""),
        (200, "provider_protocol_error"),
        (400, "provider_failure"),
        (400, "unknown_model_alias"),
        (403, "permission_denied"),
        (499, "client_disconnected"),
    ]
    assert {(row["input_tokens"], row["cost"], row["endpoint"]) for row in rows} == {(None, None, "POST /responses")}
    assert [row["rules"] for row in rows if not row["error"]] == [["service_tier.ignored"]]


def test_a_socket_turn_a_job_and_an_idempotent_call_each_count_once(office):
    sim, profile = office.lab.profile("gigachat-v1")
    sim.brain = lambda seen: Reply("Hello", usage=(10, 1))
    key = bearer(office.key("ann", "--per-minute=5"))

    with Gateway(office.variables(profile), model=ALIAS) as gateway:
        gateway.http.headers.update(key)
        with socket_to(gateway, additional_headers=key) as socket:
            socket.ask(), socket.ask()
        job = gateway.stream(background=True)
        gateway.stream(background=True, headers={"idempotency-key": "job"})
        assert [gateway.ask(headers={"idempotency-key": "once"}).text for _ in range(2)] == ["Hello"] * 2
        assert gateway.ask(background=True).http.status_code == 429

    rows = office.data("usage", "--requests=99")
    tokens = Counter((row["key"], row["status"], row["input_tokens"]) for row in rows)
    assert tokens == {("ann", 200, 10): 5, ("ann", 200, None): 1, ("ann", 429, None): 1}  # One was a replay.
    assert len(sim.requests) == 5
    assert sum(row["id"].startswith(job.http.headers["x-request-id"]) for row in rows) == 1


def converse(sim, gateway):
    arguments = {"city": "PRIVATE-city", "password": "PLANTED one", "note": f"use {sim.key} or {OPERATOR_KEY}"}
    sim.script(Reply("PRIVATE-reply", calls=[Call("weather", arguments)]), Fault.status(400, f"PRIVATE {sim.key}"))
    question = {"role": "user", "content": "PRIVATE-prompt"}
    output = gateway.stream([question], tools=[function("weather")], store=False).output
    result = result_of(output[-1], "PRIVATE-sky, Authorization: Bearer PLANTED-two")
    gateway.ask([question, *output, result], tools=[function("weather")], store=False)
    gateway.ask(headers=bearer("gwk_PLANTED"))


@pytest.mark.clause("X5")
@pytest.mark.pitfall(30)
def test_by_default_the_log_and_the_page_hold_no_content_and_no_secret(office):
    sim, gateway = office.site()
    converse(sim, gateway)
    office.rows(gateway, 3)

    everything = b"".join(file.read_bytes() for file in (office.lab.folder / "data").iterdir())
    everything += gateway.http.get("/ui/status").content
    everything += gateway.http.get("/ui/clients", params={"origin": gateway.origin}).content
    assert b"weather" in everything
    assert not [mark for mark in ("PRIVATE", "PLANTED", sim.key, OPERATOR_KEY) if mark.encode() in everything]


@pytest.mark.clause("X5")
def test_tool_content_is_kept_on_request_masked_and_off_the_page(office):
    sim, gateway = office.site(variables={"GATEWAY_USAGE_TOOL_CONTENT": "true"})
    converse(sim, gateway)

    first, second, _ = office.rows(gateway, 3)
    (call,) = first["tool_content"]
    assert json.loads(call["arguments"]) == {"city": "PRIVATE-city", "password": "***", "note": "use *** or ***"}
    assert second["tool_content"] == [{"tool": "weather", "result": "PRIVATE-sky, Authorization: *** ***"}]
    assert "PRIVATE" not in gateway.http.get("/ui/status").text


@pytest.mark.parametrize(
    "text",
    [
        '{"api_key": "PLANTED x", "a": 1}',
        json.dumps({"cmd": json.dumps({"accessToken": "PLANTED"})}),
        "export AWS_SECRET_ACCESS_KEY=PLANTED",
        "db_password: 'x PLANTED'",
        "curl --token PLANTED",
        "postgresql://me:PLANTED@db/x",
        "-----BEGIN RSA PRIVATE KEY-----\nPLANTED",
        json.dumps("line\nsk-PLANTED0123456789"),
        "write to PLANTED@example.com",
        "x" * 1990 + " gwk_PLANTED0123456789",
    ],
)
def test_what_looks_like_a_secret_is_masked(text):
    masked = Redactor(Environment({}))(text)

    assert "***" in masked and "PLANT" not in masked


def test_a_profiles_secret_is_masked_whatever_its_variable_is_called(lab):
    variables = {"CORP_PROXY": "PLANTED-value"}
    lab.site("openai-chat", variables, profile={"extra_headers": {"x-proxy": {"env": "CORP_PROXY"}}})

    assert "PLANT" not in Redactor(Environment(variables))("It printed PLANTED-value.")


def test_hostile_names_stay_text_in_every_format(any_office):
    alias, tool = "=cmd|' /C calc'!A0\x00\x1b[2J\x9b\n", "@SUM(A1)"
    sim, profile = any_office.lab.profile("gigachat-v1", profile={"model_inventory": "dynamic"})
    sim.disturb("/models", Fault.status(400))  # With no list, any name that a caller writes is an alias.
    gateway = any_office.lab.gateway(any_office.variables(profile), model=ALIAS)
    sim.brain = lambda seen: Reply(calls=[Call(seen.names[0], {})])
    gateway.ask(model=alias), gateway.ask(tools=[function(tool)])
    any_office.rows(gateway, 2)

    first, second = csv.DictReader(io.StringIO(any_office.output("usage", "--requests=9", "--format=csv")))
    assert first["alias"].startswith("'=cmd") and second["tools"] == "'@SUM(A1)"
    assert any_office.data("usage", "--by=alias")[0]["alias"] == alias.replace("\0", "\ufffd")
    for style in ("table", "json", "csv"):
        assert any_office.output("usage", "--by=alias", f"--format={style}").replace("\n", "").isprintable()


def test_sums_by_key_alias_and_day(any_office):
    plant(
        any_office,
        {"at": DAY - 0.001, "alias": "a", "input_tokens": 1000, "output_tokens": 1, "cost": 0.1},
        {"at": DAY, "alias": "b", "input_tokens": 2000, "output_tokens": 2, "cost": 0.2},
        {"at": DAY, "alias": "a", "key": "bob", "error": "provider_failure"},
    )

    def sums(*options):
        return [
            (*list(row.values())[:-7], row["input_tokens"], row["cost"]) for row in any_office.data("usage", *options)
        ]

    assert sums() == [("ann", 2, 0, 3000, 0.3), ("bob", 1, 1, None, None)]
    assert sums("--by=alias", "--key=ann", "--since=1970-01-02") == [("b", 1, 0, 2000, 0.2)]
    assert sums("--by=day,key", "--alias=a") == [
        ("1970-01-01", "ann", 1, 0, 1000, 0.1),
        ("1970-01-02", "bob", 1, 1, None, None),
    ]
    assert sums("--until=1970-01-02") == [("ann", 1, 0, 1000, 0.1)]
    assert sums("--failed") == [("bob", 1, 1, None, None)] and sums("--since=7d") == []
    assert any_office.output("usage") == (
        "KEY      REQUESTS  FAILED  INPUT TOKENS  OUTPUT TOKENS    COST  RECOVERIES\n"
        "ann             2       0         3,000              3  0.3000           0\n"
        "bob             1       1             -              -       -           0\n"
        "(total)         3       1         3,000              3  0.3000           0\n"
    )


def test_with_no_log_the_command_says_where_it_looked(office):
    assert "gateway.sqlite3 has no matching requests" in office.run("usage").stderr
    assert office.data("usage") == [] and not (office.lab.folder / "data").exists()


def test_a_database_that_is_down_is_reported_in_one_line_without_its_password(office):
    result = office.run("usage", GATEWAY_DATABASE_URL="postgresql://me:PLANTED@127.0.0.1:9/none")

    assert result.exit_code == 1 and "PostgreSQL is down" in result.stderr and "PLANTED" not in result.stderr


def test_a_row_is_deleted_at_the_expiry_that_it_was_written_with(any_office):
    old, recent = {"at": time.time() - 3 * DAY, "key": "old"}, {"at": time.time() - DAY, "key": "kept"}
    plant(any_office, old, recent, retention=2 * DAY)
    plant(any_office, {"at": time.time() - 4 * DAY, "key": "permanent"})
    _, gateway = any_office.site(variables={"GATEWAY_USAGE_RETENTION_DAYS": "2"})

    gateway.ask()

    eventually(lambda: [row["key"] for row in any_office.data("usage")] == ["kept", "operator", "permanent"])


@pytest.mark.parametrize(("setting", "rows"), [("true", 1), ("false", 0)])
def test_a_shutdown_writes_the_rest_unless_the_log_is_off(office, setting, rows):
    _, profile = office.lab.profile("gigachat-v1")
    with Gateway(office.variables(profile, GATEWAY_USAGE_LOG=setting), model=ALIAS) as gateway:
        gateway.ask(store=False)

    assert len(office.data("usage", "--requests=9")) == rows


def test_behind_a_locked_database_requests_go_on_and_memory_is_bounded(office, monkeypatch, caplog):
    caplog.set_level(logging.ERROR, "gateway")
    monkeypatch.setattr(log, "MAX_WAITING", 1500)
    office.key("ann")
    _, gateway = office.site(variables={"GATEWAY_DATABASE_TIMEOUT_SECONDS": "0.1"})
    locker = sqlite3.connect(office.lab.folder / "data" / "gateway.sqlite3")
    locker.execute("BEGIN IMMEDIATE")

    assert [gateway.ask(store=False).text for _ in range(5)] == ["Hello"] * 5
    gateway.run(gateway.app.services.access.usage.flush())
    locker.close()

    assert len(office.rows(gateway, 3)) == 3
    assert "2 row(s) of the usage log were lost" in caplog.text


def test_unauthenticated_requests_cannot_fill_the_log(office, monkeypatch):
    monkeypatch.setattr(log, "MAX_UNAUTHENTICATED_ROWS", 2)
    _, gateway = office.site()

    for _ in range(9):
        gateway.ask(headers=bearer("wrong"))
    gateway.ask()

    keys = [row["key"] for row in office.rows(gateway, 3)]
    assert 2 <= keys.count(None) <= 4  # A new minute may begin among them.
