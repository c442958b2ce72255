"""Recovery from a model's mistakes, on every route and protocol."""

import pytest

from tests.conformance.test_switching import all_routes
from tests.harness.mistakes import call_as_text
from tests.harness.protocol_clients import CLIENTS
from tests.harness.samples import APPLY_PATCH, PATCH, WEATHER, outputs_for, user
from tests.simulators import Call, Reply

OMSK = Call("weather", {"city": "Omsk"})


@pytest.mark.clause("S16", "S13", "A10")
@pytest.mark.parametrize("protocol", CLIENTS)
def test_the_model_is_asked_again_and_the_client_sees_one_reply(sim, gateway, protocol):
    client = CLIENTS[protocol](gateway)
    history = client.user("Hi")
    for stream in (True, False):
        sim.script(
            Reply(reasoning=call_as_text(), usage=(10, 1)),
            Reply(call_as_text(), reasoning="Hm.", usage=(20, 2)),
            Reply(reasoning="A real call.", calls=[OMSK], usage=(40, 4)),
        )
        answer = client.send(history, tools=[WEATHER], thinking=True, stream=stream)
        assert (answer.finish, answer.calls, answer.usage[:2]) == ("stop", [OMSK], (70, 7))
        *_, reply, note = sim.requests[-1].seen.messages
        assert (reply.role, reply.text, note.role) == ("assistant", call_as_text(), "user")
        assert "nothing was run" in note.text
        history += [*answer.replay, *client.results(answer.calls, "it snows")]
    assert {"recovery.empty_reply", "recovery.call_as_text"} <= answer.rules

    # After a tool's result, the second silence is accepted.
    sim.script("", "")
    assert client.send(history, tools=[WEATHER], thinking=True).finish == "stop"
    assert len(sim.requests) == 8


@pytest.mark.clause("S16", "E4")
@pytest.mark.parametrize("protocol", CLIENTS)
def test_a_mistake_that_persists_fails_with_its_cause(sim, gateway, protocol):
    client = CLIENTS[protocol](gateway)
    sim.script(*["\n\n"] * 3, *[call_as_text()] * 3)
    streamed, plain = client.send(tools=[WEATHER]), client.send(tools=[WEATHER], stream=False)
    assert (streamed.finish, streamed.error_code) == ("failed", "provider_failure")
    assert "empty reply" in streamed.error_message
    assert (plain.http.status_code, plain.error_code) == (400, "provider_failure")
    assert "tool call as text" in plain.error_message and "--tool-call-parser" in plain.error_message
    assert len(sim.requests) == 6


@pytest.mark.clause("S16")
@pytest.mark.parametrize("route", ["gigachat-v1", "gigachat-v2", "openai-chat", "gemini"])
def test_the_model_is_asked_again_if_the_provider_could_not_parse_its_call(sim, gateway):
    sim.script(Reply("Looking.", finish="malformed_call"), Reply(calls=[OMSK]))
    answer = gateway.ask(tools=[WEATHER])
    assert [item["type"] for item in answer.items("message", "function_call")] == ["message", "function_call"]
    assert "recovery.malformed_call" in answer.rules


@pytest.mark.clause("S17")
def test_a_name_and_a_patch_are_corrected(lab, route):
    traits = {"traits": {"custom_tools": False}} if route == "openai-responses" else {}
    sim, gateway = lab.site(route, model_keys=traits)
    sim.script(Reply(calls=[Call("functions.Apply_Patch", {"path": "привет.py", "patch": PATCH})]))
    answer = gateway.ask(tools=[APPLY_PATCH])
    assert [(item["name"], item["input"]) for item in answer.items("custom_tool_call")] == [("apply_patch", PATCH)]
    assert {"recovery.tool_name", "recovery.wrapped_patch"} <= answer.rules


@pytest.mark.clause("A10")
def test_the_output_of_a_recovery_is_accepted_on_every_route(lab):
    sims, variables = all_routes(lab)
    gateway = lab.gateway(variables)
    options = {"tools": [WEATHER], "reasoning": {"effort": "medium"}, "store": False}
    for first, sim in sims.items():
        sim.script(
            Reply("\n", reasoning="Hm."), Reply(call_as_text(), reasoning="So."), Reply(reasoning="Now.", calls=[OMSK])
        )
        items = gateway.stream(model=first, **options).done
        assert items[-1]["type"] == "function_call"
        for second in sims:
            answer = gateway.ask([user("Hi"), *items, *outputs_for(items)], model=second, **options)
            assert (answer.text, sims[second].requests[-1].seen.calls) == ("Hello", [OMSK]), (first, second)
    assert not any(sim.refusals for sim in sims.values())


@pytest.mark.clause("A10")
def test_thinking_that_is_bound_to_the_note_does_not_end_the_conversation(lab):
    sim, gateway = lab.site("anthropic", model="claude-opus-5-5")
    sim.script(Reply(reasoning="Hm."), Reply(reasoning="Now.", calls=[OMSK]))
    items = gateway.stream(tools=[WEATHER]).done
    for _ in range(2):
        answer = gateway.ask([user("Hi"), *items, *outputs_for(items)], tools=[WEATHER])
        assert answer.text == "Hello" and "history.refused_state_dropped" in answer.rules
    # The client's history does not have the note. The gateway remembers the refusal, so it happens only once.
    assert len(sim.refusals) == 1
