"""Stored responses and `previous_response_id`, on both kinds of store."""

import asyncio
from unittest.mock import Mock

import pytest
from openai.types.responses import ResponseItemList
from sqlalchemy import event

from gateway.protocols.responses.stored_items import read_item
from gateway.stateful.cleanup import delete_expired
from tests.harness.gateway import eventually
from tests.harness.samples import WEATHER
from tests.simulators import Call, Fault, Reply
from tests.stateful.helpers import chain, count, refusal, result_of, said, sql, texts

NO_PREVIOUS = (400, "previous_response_not_found", "previous_response_id")
DAY = 24 * 3600


@pytest.mark.pitfall(12)
@pytest.mark.parametrize("stream", [False, True])
def test_a_response_is_stored_by_default_and_reads_back_as_it_was_sent(site, restart, stream):
    sim, gateway = site
    sim.script(Reply("Снег\x00.", calls=[Call("weather", {"city": "Omsk"})]))
    response = gateway.ask("a\x00b", tools=[WEATHER], metadata={"job": "7"}, stream=stream).response
    assert response["store"] is True
    assert restart(gateway).http.get(f"/responses/{response['id']}").json() == response


def test_a_chain_branches_and_does_not_inherit_instructions(site):
    sim, gateway = site
    sim.script("one", "two", "three", "four")
    root = gateway.ask("1", instructions="Be terse.").response["id"]
    (left,) = chain(gateway, "2", after=root)
    right = gateway.ask("3", previous_response_id=root).response
    assert (said(sim), right["previous_response_id"]) == (["1", "one", "3"], root)
    assert "terse" not in sim.requests[-1].seen.text
    chain(gateway, "4", after=left, instructions="Be kind.")
    assert (said(sim), sim.requests[-1].seen.system) == (["1", "one", "2", "two", "4"], "Be kind.")


@pytest.mark.clause("A10", "A11")
@pytest.mark.pitfall(8)
def test_a_chain_sends_the_provider_what_a_client_with_its_own_history_would(lab, restart, route):
    sim, gateway = lab.site(route)
    sim.script(Reply(reasoning="Look it up.", calls=[Call("weather", {"city": "Omsk"})]))
    fields = {"tools": [WEATHER], "reasoning": {"effort": "high", "summary": "auto"}}
    first = gateway.ask("Weather?", **fields)
    result = result_of(first.items("function_call")[0])
    assert restart(gateway).ask([result], previous_response_id=first.response["id"], **fields).status == "completed"
    gateway.ask([{"role": "user", "content": "Weather?"}, *first.output, result], store=False, **fields)
    assert sim.requests[-2].body == sim.requests[-1].body
    assert not sim.refusals


@pytest.mark.pitfall(9)
def test_a_chain_crosses_routes(lab):
    giga, one = lab.profile("gigachat-v1", alias="giga")
    claude, other = lab.profile("anthropic", alias="claude")
    gateway = lab.gateway(lab.variables(one, other), tools=[WEATHER])
    giga.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
    first = gateway.ask("Weather?", model="giga")
    result = result_of(first.items("function_call")[0])
    second = gateway.ask([result], model="claude", previous_response_id=first.response["id"])
    assert "history.foreign_state_dropped" in second.rules
    assert [result.text for result in claude.requests[-1].seen.results] == ["snow"]


@pytest.mark.pitfall(12)
def test_an_unknown_or_unstored_id_is_an_error_and_does_not_start_a_new_chat(site):
    sim, gateway = site
    unstored = gateway.ask(store=False).response["id"]
    conversation = gateway.http.post("/conversations").json()["id"]
    for unknown in (unstored, conversation, "resp_\x00", "x" * 10_000):
        assert refusal(gateway.ask(previous_response_id=unknown)) == NO_PREVIOUS
    assert refusal(gateway.http.get(f"/responses/{unstored}")) == (404, "not_found", None)
    assert len(sim.requests) == 1


def test_an_unstored_turn_may_continue_a_stored_one_and_leaves_nothing(site):
    sim, gateway = site
    (root,) = chain(gateway, "1")
    assert gateway.ask("2", previous_response_id=root, store=False).response["store"] is False
    assert (said(sim), count(gateway, "objects"), count(gateway, "items")) == (["1", "Hello", "2"], 1, 2)


def test_a_chain_takes_linear_space_and_loads_in_a_bounded_number_of_queries(site):
    _, gateway = site
    ids = chain(gateway, *map(str, range(30)))
    assert count(gateway, "items") == 60
    statements = []
    engine = gateway.app.services.database.write_blocking(lambda connection: connection.engine)
    event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    def queries_after(previous):
        statements.clear()
        gateway.ask(previous_response_id=previous)
        return sum("objects" in statement or "items" in statement for statement in statements)

    assert queries_after(ids[0]) == queries_after(ids[-1]) == 5


def test_deleting_a_parent_hides_it_and_keeps_the_chain_whole_until_its_last_turn_is_deleted(site):
    sim, gateway = site
    first, second = chain(gateway, "1", "2")
    assert gateway.http.delete(f"/responses/{first}").json() == {"id": first, "object": "response", "deleted": True}
    for method, path in (("GET", ""), ("DELETE", ""), ("GET", "/input_items"), ("POST", "/cancel")):
        assert gateway.http.request(method, f"/responses/{first}{path}").status_code == 404
    assert refusal(gateway.ask(previous_response_id=first)) == NO_PREVIOUS
    (third,) = chain(gateway, "3", after=second)
    assert said(sim) == ["1", "Hello", "2", "Hello", "3"]
    for each in (second, third):
        gateway.http.delete(f"/responses/{each}")
    assert (count(gateway, "objects"), count(gateway, "items")) == (0, 0)


@pytest.mark.parametrize("deletes", [1, 2])
def test_a_parent_deleted_while_its_child_is_answered_leaves_the_child_whole(site, deletes):
    sim, gateway = site
    (root,) = chain(gateway, "1")

    def delete_the_parent(seen):
        for _ in range(deletes):  # The second delete leaves a marker under the parent's id.
            gateway.http.delete(f"/responses/{root}")
        return "two"

    sim.brain = delete_the_parent
    (child,) = chain(gateway, "2", after=root)
    assert count(gateway, "objects") == deletes
    sim.script("three")
    chain(gateway, "3", after=child)
    assert said(sim) == ["1", "Hello", "2", "two", "3"]


def test_what_has_expired_is_gone_but_does_not_shorten_a_live_chain(site, restart, monkeypatch):
    monkeypatch.setattr("gateway.store.objects._PURGES_PER_TRANSACTION", 2)
    sim, gateway = site
    (lone,), (old, live) = chain(gateway, "0"), chain(gateway, "1", "2")
    sql(gateway, f"UPDATE objects SET expires_at = expires_at - {31 * DAY} WHERE id != :id", id=live)
    assert restart(gateway, GATEWAY_RETENTION_DAYS="0").http.get(f"/responses/{lone}").status_code == 404
    assert [gateway.http.get(f"/responses/{each}").status_code for each in (lone, old, live)] == [404, 404, 200]
    gateway.run(delete_expired(gateway.app.services.responses.response_store))
    assert count(gateway, "objects") == 2
    chain(gateway, *"345", after=live)
    assert said(sim)[:4] == ["1", "Hello", "2", "Hello"]
    sql(gateway, f"UPDATE objects SET expires_at = expires_at - {31 * DAY}")
    gateway.run(delete_expired(gateway.app.services.responses.response_store))
    assert (count(gateway, "objects"), count(gateway, "items")) == (0, 0)


@pytest.mark.pitfall(12)
def test_to_another_owner_nothing_exists(site):
    _, gateway = site
    answer = gateway.ask()
    response = answer.response["id"]
    conversation = gateway.sdk.conversations.create(items=[{"id": "msg_1", "role": "user", "content": "Hi"}]).id
    sql(gateway, "UPDATE objects SET owner = 'another'")
    paths = [f"/responses/{response}{tail}" for tail in ("", "/input_items", "/cancel", "?stream=true")]
    paths += [f"/conversations/{conversation}{tail}" for tail in ("", "/items", "/items/msg_1")]
    for path in paths:
        for method in ("GET", "POST", "DELETE"):
            body = {"items": []} if path.endswith("/items") else {}
            assert gateway.http.request(method, path, json=body).json()["error"]["code"] == "not_found"
    assert refusal(gateway.ask(previous_response_id=response)) == NO_PREVIOUS
    assert refusal(gateway.ask(conversation=conversation)) == (404, "not_found", "conversation")
    response_store, item = gateway.app.services.responses.response_store, answer.output[0]["id"]
    assert gateway.run(response_store.read("a third", lambda store: store.objects.locate_items([item]))) == {}


def test_input_items_are_paged_in_both_orders_and_have_their_full_form(site):
    sim, gateway = site
    sim.script("one", "two")
    twins = [{"id": "msg_same", "role": "user", "content": each} for each in "23"]
    _, last = chain(gateway, "1", twins)
    page = gateway.http.get(f"/responses/{last}/input_items", params={"limit": 3}).json()
    ResponseItemList.model_validate(page)
    assert (texts(page), page["has_more"], page["last_id"]) == (["3", "2", "one"], True, page["data"][2]["id"])
    every = list(gateway.sdk.responses.input_items.list(last, limit=1, order="asc"))
    assert [item.content[0].text for item in every] == ["1", "one", "2", "3"]
    assert gateway.ask([item.model_dump() for item in every]).status == "completed"


@pytest.mark.parametrize("query", ["limit=0", "limit=101", "limit=x", "order=up", "after=msg_none"])
def test_a_bad_page_names_its_parameter(lab, query):
    _, gateway = lab.site("gigachat-v1")
    reply = gateway.http.get(f"/responses/{gateway.ask().response['id']}/input_items?{query}")
    assert refusal(reply) == (400, "invalid_request", query.partition("=")[0])


def test_a_reference_stands_for_a_stored_item_until_that_is_deleted(site):
    sim, gateway = site
    sim.script("one")
    long_id = "msg_" + "".join(map(str, range(2000))) + "\x00"
    first = gateway.ask([{"id": long_id, "role": "user", "content": "1"}])
    references = [{"id": long_id}, {"type": "item_reference", "id": first.output[0]["id"]}]
    gateway.ask([*references, {"role": "user", "content": "2"}], store=False)
    assert said(sim) == ["1", "one", "2"]
    gateway.sdk.responses.delete(first.response["id"])
    assert refusal(gateway.ask(references)) == (404, "not_found", "input[0].id")


def test_a_history_or_references_past_the_body_limit_are_refused(lab):
    _, gateway = lab.site("gigachat-v1", {"GATEWAY_MAX_BODY_MB": "1"}, window=10**6)
    _, last = chain(gateway, [{"id": "msg_big", "role": "user", "content": "a" * 600_000}], "b" * 600_000)
    assert refusal(gateway.ask(previous_response_id=last)) == (413, "invalid_request", None)
    assert refusal(gateway.ask([{"id": "msg_big"}] * 1000)) == (413, "invalid_request", "input")


def test_a_stream_that_fails_is_stored_and_a_plain_failure_is_not(site):
    sim, gateway = site
    sim.script(Fault.cut(), Fault.cut())
    assert gateway.ask().http.status_code == 502
    assert count(gateway, "objects") == 0
    response = gateway.stream().response
    assert response["status"] == "failed"
    assert gateway.http.get(f"/responses/{response['id']}").json() == response


@pytest.mark.clause("S10")
def test_a_streamed_response_is_stored_after_its_client_disconnects(site):
    sim, gateway = site
    sim.script(Fault.stall())
    with gateway.sdk.responses.create(**gateway.body(), stream=True) as stream:
        response_id = next(iter(stream)).response.id
    stored = eventually(lambda: (reply := gateway.http.get(f"/responses/{response_id}")).is_success and reply.json())
    assert (stored["status"], stored["error"]["code"]) == ("failed", "client_disconnected")


def test_tokens_are_counted_with_the_history(lab):
    _, gateway = lab.site("gigachat-v1")
    (root,) = chain(gateway, "word " * 200)
    counting = gateway.sdk.responses.input_tokens.count
    assert (
        counting(**gateway.body()).input_tokens < 100 < counting(**gateway.body(previous_response_id=root)).input_tokens
    )


@pytest.mark.clause("A3", "A4")
@pytest.mark.parametrize(
    ("fields", "code", "param"),
    [
        ({"previous_response_id": "resp_1", "conversation": "conv_1"}, "invalid_request", "conversation"),
        ({"store": False, "conversation": {"id": "conv_1"}}, "invalid_request", "store"),
        ({"store": False, "background": True}, "invalid_request", "store"),
        ({"previous_response_id": "resp_1", "model": "none"}, "unknown_model_alias", "model"),
        ({"previous_response_id": "resp_1", "prompt": {"id": "p"}}, "unsupported_semantic", "prompt"),
    ],
)
def test_an_unsupported_field_is_refused_before_the_history_is_loaded(lab, fields, code, param):
    _, gateway = lab.site("gigachat-v1")
    assert refusal(gateway.ask(**fields)) == (400, code, param)


@pytest.mark.parametrize("where", ["same process", "replica"])
def test_the_id_of_a_closed_stream_can_be_used_before_its_response_is_stored(site, restart, where, monkeypatch):
    monkeypatch.setattr("gateway.stateful.responses._DISCONNECT_NOTICE_TIME", 10)
    sim, gateway = site
    other = restart(gateway, GATEWAY_WORKERS="2") if where == "replica" else gateway
    service, store = gateway.app.services.responses, gateway.app.services.responses._store_response

    async def store_slowly(*arguments):
        await asyncio.sleep(0.1)
        await store(*arguments)

    monkeypatch.setattr(service, "_store_response", store_slowly)
    for use in (
        lambda response: other.http.get(f"/responses/{response}"),
        lambda response: other.http.get(f"/responses/{response}/input_items"),
        lambda response: other.ask("2", previous_response_id=response).http,
    ):
        sim.script(Fault.stall())
        with gateway.sdk.responses.create(**gateway.body("1"), stream=True) as stream:
            response_id = next(iter(stream)).response.id
        assert use(response_id).status_code == 200
    assert (said(sim)[0], said(sim)[-1]) == ("1", "2")


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_paging_all_input_items_decodes_the_history_once(site, monkeypatch, order):
    _, gateway = site
    numbers = [str(number) for number in range(300)]
    _, last = chain(gateway, [{"role": "user", "content": each} for each in numbers], "last")
    monkeypatch.setattr("gateway.stateful.history.read_item", read := Mock(wraps=read_item))
    listed = [item.content[0].text for item in gateway.sdk.responses.input_items.list(last, limit=20, order=order)]
    assert (listed if order == "asc" else listed[::-1], read.call_count) == ([*numbers, "Hello", "last"], 302)


def test_an_item_that_is_deleted_between_two_pages_is_not_listed(site):
    _, gateway = site
    items = [{"id": f"msg_{each}", "role": "user", "content": each} for each in "1234"]
    conversation = gateway.sdk.conversations.create(items=items).id
    path = f"/responses/{gateway.ask('5', conversation=conversation).response['id']}/input_items?order=asc&limit=2"
    assert texts(gateway.http.get(path).json()) == ["1", "2"]
    gateway.sdk.conversations.items.delete("msg_3", conversation_id=conversation)
    page = gateway.http.get(f"{path}&after=msg_2").json()
    assert (texts(page), page["has_more"]) == (["4", "5"], False)
