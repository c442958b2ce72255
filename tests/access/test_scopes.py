"""The scopes of a key, on every endpoint that reaches a model."""

import sqlite3
from contextlib import closing

import pytest

from tests.harness.office import bearer, function, refusal
from tests.harness.sites import ALIAS
from tests.simulators import Call, Reply
from tests.stateful.helpers import socket_to

DENIED = (403, "permission_denied")
HI = {"role": "user", "content": "Hi"}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": "", "tools": list(map(function, tools))}


def search_that_found(*tools):
    return [
        HI,
        {"type": "tool_search_call", "call_id": "c1", "execution": "client", "arguments": {}},
        {"type": "tool_search_output", "call_id": "c1", "execution": "client", "tools": list(tools)},
    ]


@pytest.fixture
def two_models(office):
    models = [{"public_alias": alias, "upstream_model": "GigaChat-2"} for alias in ("small/a", ALIAS)]
    return office.site(profile={"models": [*models, {"public_alias": "vectors", "upstream_model": "Embeddings"}]})


def test_a_key_sees_only_its_own_aliases(office, two_models):
    _, gateway = two_models
    key = bearer(office.key("ann", "--alias", "small/*"))

    assert [each["id"] for each in gateway.http.get("/models", headers=key).json()["data"]] == ["small/a"]
    for path in ("/models?client_version=1", "/bridge/models", "/bridge/capabilities"):
        shown = gateway.http.get(path, headers=key).text
        assert "small/a" in shown and ALIAS not in shown
    assert refusal(gateway.http.get(f"/models/{ALIAS}", headers=key)) == (404, "unknown_model_alias")
    assert gateway.ask(model="small/a", headers=key).text == "Hello"


@pytest.mark.clause("A3")
def test_another_alias_is_refused_on_every_endpoint_that_reaches_a_model(office, two_models):
    sim, gateway = two_models
    key = bearer(office.key("ann", "--alias", "small/*,GW-MODEL,gw"))

    for path, body in (
        ("/responses", gateway.body()),
        ("/responses", gateway.body(background=True)),
        ("/responses/compact", gateway.body()),
        ("/responses/input_tokens", gateway.body()),
        ("/chat/completions", {"model": ALIAS, "messages": [HI]}),
        ("/embeddings", {"model": "vectors", "input": "Hi"}),
    ):
        assert refusal(gateway.http.post(path, json=body, headers=key)) == DENIED, path
    with socket_to(gateway, additional_headers=key) as socket:
        assert socket.ask()["status"] == 403
    assert not sim.traffic


def test_the_default_model_is_in_scope_or_not_like_any_other(office):
    key = bearer(office.key("ann", "--alias", "GigaChat-2"))
    _, gateway = office.lab.built_in({"GIGACHAT_MODEL": "GigaChat-2-Max"})

    assert refusal(gateway.ask(model=None, headers=key)) == DENIED


@pytest.mark.clause("A3")
@pytest.mark.parametrize("scope", ["--tool=read_*,tool_search", "--deny-tool=write_*,web_search"])
def test_a_tool_out_of_scope_is_refused_wherever_it_is_offered(office, scope):
    sim, gateway = office.site()
    key = bearer(office.key("batch", scope))
    write = function("write_file")
    offers = {
        "tools[1]": {"tools": [function("read_file"), write]},
        "tools[0]": {"tools": [{"type": "custom", "name": "Write_patch"}]},
        "tools[0].tools[1]": {"tools": [namespace("read_db", "read_row", "write_row")]},
        "tools[2]": {"tools": [function("read_a"), function("read_b"), {"type": "web_search_preview"}]},
        "input[0].tools[0]": {"input": [{"type": "additional_tools", "role": "developer", "tools": [write]}, HI]},
        "input[2].tools[0]": {"input": search_that_found(write)},
        "input[2].tools[0].tools[0]": {"input": search_that_found(namespace("fs", "write_file"))},
    }

    with socket_to(gateway, additional_headers=key) as socket:
        for path, fields in offers.items():
            for reply in (gateway.ask(headers=key, **fields), gateway.ask(headers=key, background=True, **fields)):
                assert (*refusal(reply), reply.error["param"]) == (*DENIED, path)
            assert socket.ask(**fields)["status"] == 403
    for fields in (
        {"tools": [{"type": "function", "function": {"name": "write_file"}}]},
        {"functions": [{"name": "write_file"}]},
        {"web_search_options": {}},
    ):
        body = {"model": ALIAS, "messages": [HI], **fields}
        assert refusal(gateway.http.post("/chat/completions", json=body, headers=key)) == DENIED, fields
    assert not sim.traffic
    assert gateway.ask(search_that_found(function("read_b")), tools=[namespace("fs", "read_a")], headers=key).text


def test_a_pattern_with_a_dot_names_a_namespace(office):
    _, gateway = office.site()
    key = bearer(office.key("batch", "--tool=mcp__docs.*,mcp__prod.*", "--deny-tool=*.drop,mcp__prod*"))

    assert gateway.ask(tools=[namespace("mcp__docs", "find")], headers=key).text == "Hello"
    for tool in (function("find"), namespace("mcp__docs", "drop"), namespace("mcp__prod", "find")):
        assert refusal(gateway.ask(tools=[tool], headers=key)) == DENIED


@pytest.mark.parametrize(
    "fields",
    [
        {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "file-OPERATORS"}]}]},
        {"tools": [{"type": "code_interpreter", "container": "cntr_OPERATORS"}]},
        {"tools": [{"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["file-OPERATORS"]}}]},
        {"tools": [{"type": "image_generation", "input_image_mask": {"file_id": "file-OPERATORS"}}]},
    ],
    ids=["file", "container", "container's file", "mask"],
)
def test_a_key_cannot_use_the_operators_files_or_containers_at_a_provider(office, fields):
    key = bearer(office.key("ann"))
    sim, gateway = office.site("openai-responses")

    assert (refusal(gateway.ask(headers=key, **fields)), sim.traffic) == (DENIED, [])


def test_files_do_not_go_to_a_route_outside_the_keys_aliases(office):
    key = bearer(office.key("ann", "--alias", "local"))
    sim, gateway = office.site()

    reply = gateway.http.post("/files", files={"file": ("a.txt", b"private")}, headers=key)

    assert (refusal(reply), sim.traffic) == (DENIED, [])


def test_a_warm_up_obeys_the_tool_scope(office):
    key = bearer(office.key("ann", "--deny-tool", "write_*"))
    _, gateway = office.site()

    with socket_to(gateway, additional_headers=key) as socket:
        assert socket.ask(generate=False, tools=[function("write_file")])["status"] == 403


@pytest.mark.parametrize("terms", ['{"denied_aliases": ["*"]}', '{"budget": {"tokens": 5, "per": "year"}}'])
def test_a_limit_from_a_newer_version_disables_only_its_own_key(office, terms):
    keys = [bearer(office.key(name)) for name in ("ann", "bob")]
    with closing(sqlite3.connect(office.lab.folder / "data/gateway.sqlite3", isolation_level=None)) as database:
        database.execute("UPDATE keys SET terms = ? WHERE name = 'ann'", [terms])
    _, gateway = office.site()

    assert [gateway.ask(headers=key).http.status_code for key in keys] == [401, 200]


@pytest.mark.clause("S15")
def test_a_call_to_a_denied_tool_never_reaches_the_client(office):
    sim, gateway = office.site()
    key = bearer(office.key("ann", "--deny-tool", "delete_*"))
    sim.script(*[Reply(calls=[Call("delete_file")])] * 3, Reply(calls=[Call("read_file")]))
    tools = [function("read_file")]

    assert gateway.ask(headers=key, tools=tools).http.status_code == 502
    streamed = gateway.stream(headers=key, tools=tools)
    assert (streamed.status, streamed.output) == ("failed", [])
    with socket_to(gateway, additional_headers=key) as socket:
        answer = str(socket.ask(tools=tools))
    assert "check unknown_tool" in answer
    assert "delete_file" not in answer
    assert gateway.ask(headers=key, tools=tools).output[0]["name"] == "read_file"
