"""`/conversations` and the `conversation` field, on both kinds of store."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from openai.types.conversations import Conversation, ConversationItemList

from tests.harness.office import function
from tests.harness.samples import WEATHER
from tests.simulators import Call, Fault, Reply
from tests.stateful.helpers import chain, count, refusal, result_of, said, texts


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def items_of(gateway, conversation):
    page = gateway.http.get(f"/conversations/{conversation}/items", params={"order": "asc", "limit": 100}).json()
    ConversationItemList.model_validate(page)
    return page


def test_a_conversation_is_made_changed_and_deleted(site):
    _, gateway = site
    made = gateway.http.post("/conversations", json={"metadata": {"a": "1"}, "items": [user("Hi")]}).json()
    assert Conversation.model_validate(made).metadata == {"a": "1"}
    path = f"/conversations/{made['id']}"
    changed = gateway.http.post(path, json={"metadata": {"b": "2"}}).json()
    assert changed == {**made, "metadata": {"b": "2"}} == gateway.http.get(path).json()
    assert gateway.http.delete(path).json() == {"id": made["id"], "object": "conversation.deleted", "deleted": True}
    assert refusal(gateway.http.get(path)) == (404, "not_found", None)
    assert count(gateway, "items") == 0


def test_items_are_added_paged_fetched_and_deleted(site):
    _, gateway = site
    items, conversation = gateway.sdk.conversations.items, gateway.sdk.conversations.create().id
    items.create(conversation, items=[user("1", id="a/b")])
    added = items.create(conversation, items=[user("2", id="a/b"), user("3"), {"id": "a/b"}]).data
    assert [item.content[0].text for item in items.list(conversation, limit=1)] == ["1", "3", "2", "1"]
    assert items.retrieve(added[1].id, conversation_id=conversation) == added[1]
    assert items.delete("a/b", conversation_id=conversation).id == conversation
    assert [item.id for item in items.list(conversation, limit=2, order="asc")] == [item.id for item in added]
    assert refusal(gateway.http.get(f"/conversations/{conversation}/items/a/b")) == (404, "not_found", None)
    assert refusal(gateway.http.get(f"/conversations/{conversation}/items?after=a/b"))[2] == "after"


@pytest.mark.parametrize(
    ("item", "code", "param"),
    [
        ({"type": "compaction_trigger"}, "invalid_request", "items[0]"),
        ({"type": "mcp_approval_response"}, "unsupported_semantic", "items[0]"),
        (user([{"type": "input_image"}]), "invalid_request", "items[0].content[0]"),
        (user("Hi", colour="red"), "unsupported_semantic", "items[0].colour"),
    ],
)
def test_an_item_that_would_make_later_turns_fail_is_refused(lab, item, code, param):
    _, gateway = lab.site("gigachat-v1")
    assert refusal(gateway.http.post("/conversations", json={"items": [item]})) == (400, code, param)


def test_turns_read_the_conversation_and_are_appended_unless_they_fail(site):
    sim, gateway = site
    conversation = gateway.sdk.conversations.create(items=[user("Weather?")]).id
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]), Fault.cut(), "It snows.")
    first = gateway.ask(None, conversation=conversation, tools=[WEATHER])
    assert first.response["conversation"] == {"id": conversation}
    for status in ("failed", "completed"):
        assert gateway.stream([result_of(first.output[0])], conversation={"id": conversation}).status == status
    types = [item["type"] for item in items_of(gateway, conversation)["data"]]
    assert types == ["message", "function_call", "function_call_output", "message"]
    assert [result.text for result in sim.requests[-1].seen.results] == ['{"result":"snow"}']


def test_concurrent_turns_on_two_replicas_neither_interleave_nor_lose_items(site, restart):
    sim, gateway = site
    replicas, conversation = [gateway, restart(gateway)], gateway.sdk.conversations.create().id
    sim.brain = lambda seen: f"to {seen.messages[-1].text}"
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda turn: replicas[turn % 2].ask(str(turn), conversation=conversation).status, range(12)))
    written = texts(items_of(gateway, conversation))
    assert sorted(map(int, written[::2])) == list(range(12))
    assert [answer.rpartition("\n")[2].split()[-1] for answer in written[1::2]] == written[::2]


def test_a_response_of_a_conversation_is_continued_with_its_own_history_even_after_the_conversation_is_deleted(site):
    sim, gateway = site
    conversation = gateway.sdk.conversations.create(items=[user("0"), {"role": "assistant", "content": "zero"}]).id
    first = gateway.ask("1", conversation=conversation).response["id"]
    gateway.ask("later", conversation=conversation)
    gateway.sdk.conversations.delete(conversation)
    chain(gateway, "2", after=first)
    assert said(sim) == ["0", "zero", "1", "Hello", "2"]


def test_a_summary_does_not_replace_a_concurrent_turn(site):
    sim, gateway = site
    conversation = gateway.sdk.conversations.create(items=[user("0"), {"role": "assistant", "content": "zero"}]).id

    def interject(seen):
        sim.script("Answer")
        gateway.sdk.conversations.items.create(conversation, items=[user("between")])
        return "Summary"

    sim.brain = interject
    gateway.ask("1", conversation=conversation, context_management=[{"type": "compaction", "compact_threshold": 1}])
    assert texts(items_of(gateway, conversation)) == ["0", "zero", "between", "1", "Answer"]


def test_an_item_that_would_change_the_tools_is_refused_when_it_is_added(lab):
    _, gateway = lab.site("gigachat-v1")
    reply = gateway.http.post(
        "/conversations", json={"items": [{"type": "configuration_update", "tools": {"add": []}}]}
    )
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "items[0].tools")


def test_of_two_tool_loops_in_one_conversation_only_the_latest_may_continue(lab):
    sim, gateway = lab.site("openai-chat")
    fields = {"conversation": gateway.sdk.conversations.create().id, "tools": [function("look")]}
    sim.script(Reply(calls=[Call("look", {})]), Reply("Looking.", calls=[Call("look", {}), Call("look", {})]))
    (first,), second = (gateway.ask(question, **fields).items("function_call") for question in ("Oslo?", "Rome?"))

    refused = (400, "invalid_request", "input[0].call_id")
    assert refusal(gateway.ask([result_of(first)], **fields)) == refused
    assert gateway.ask([result_of(second[0], "sun"), result_of(second[1], "heat")], **fields).status == "completed"
    assert "heat" in repr(sim.requests[-1].seen.messages[-1])
    assert (refusal(gateway.ask([result_of(first)], **fields)), len(sim.requests)) == (refused, 3)
