import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.conversation_key import conversation_key
from gateway.core.turn import Message, Options, Text, Turn

MESSAGES = st.lists(st.tuples(st.sampled_from(["system", "user", "assistant", "tool"]), st.text()), max_size=5)


def key_of(*messages, owner="operator", cache_key=None):
    history = [Message(role, [Text(text)], f"input[{index}]") for index, (role, text) in enumerate(messages)]
    return conversation_key(owner, Turn(model="m", messages=history, options=Options(cache_key=cache_key)))


@given(st.lists(st.text(), min_size=1, max_size=3), MESSAGES)
def test_later_turns_keep_the_key(questions, later):
    opening = [("system", "Be brief."), *(("user", text) for text in questions)]
    assert key_of(*opening) == key_of(*opening, ("assistant", "Hello"), *later)


def test_different_openings_and_owners_give_different_keys():
    keys = [
        key_of(("user", "ab")),
        key_of(("user", "ab"), owner="alice"),
        key_of(("user", "a"), ("user", "b")),
        key_of(("system", "a"), ("user", "b")),
        key_of(("assistant", "Welcome"), ("user", "a")),
        key_of(("assistant", "Welcome"), ("user", "b")),
        key_of(("user", "ab"), cache_key="ab"),
    ]
    assert len(set(keys)) == len(keys)


def test_the_clients_key_replaces_the_messages():
    assert key_of(("user", "a"), cache_key="k") == key_of(("user", "b"), cache_key="k")


@pytest.mark.parametrize("route", ["gigachat-v1", "gigachat-v2", "openai-chat", "openai-responses"])
def test_the_provider_gets_one_key_for_each_conversation(lab, route):
    sim, gateway = lab.site(route)
    first = gateway.ask("One")
    gateway.ask([{"role": "user", "content": "One"}, *first.output, {"role": "user", "content": "More"}])
    gateway.ask("More", previous_response_id=first.response["id"])
    gateway.ask("Two")
    *same, other = (each.headers.get("x-session-id") or each.body["prompt_cache_key"] for each in sim.requests)
    assert len(set(same)) == 1
    assert other not in same
    assert (first.rules, first.response["prompt_cache_key"]) == (set(), None)
