"""OpenAI's own clients use the stateful API, on every kind of provider and across a restart."""

import asyncio

import agents
import openai
import pytest

from tests.harness.gateway import Gateway, eventually
from tests.simulators import Call, Fault, Reply
from tests.stateful.helpers import chain, ended, said

agents.set_tracing_disabled(True)


@agents.function_tool
def weather(city: str) -> str:
    """Tells the weather."""
    return f"Snow in {city}"


def test_the_sdk_chains_branches_lists_deletes_compacts_and_runs_and_cancels_jobs(lab, route):
    sim, profile = lab.profile(route)
    variables, model = lab.variables(profile), "gw-model"
    with Gateway(variables) as before:
        responses = before.sdk.responses
        root = responses.create(model=model, input="1").id
        left = responses.create(model=model, input="2", previous_response_id=root).id
        job = ended(before, responses.create(model=model, input="3", previous_response_id=left, background=True).id)

    gateway = lab.gateway(variables)
    responses = gateway.sdk.responses
    assert responses.retrieve(job["id"]).output_text == "Hello"
    with responses.stream(response_id=job["id"], starting_after=2) as stream:
        assert stream.get_final_response().output_text == "Hello"
    responses.create(model=model, input="other", previous_response_id=root)
    assert said(sim) == ["1", "Hello", "other"]
    assert [item.content[0].text for item in responses.input_items.list(job["id"], limit=2)][::2] == ["3", "2", "1"]
    responses.delete(root)
    with pytest.raises(openai.NotFoundError):
        responses.retrieve(root)

    sim.script("The gist.", "Hello", Fault.stall())
    compacted = responses.compact(model=model, previous_response_id=job["id"])
    assert said(sim)[:5] == ["1", "Hello", "2", "Hello", "3"]
    responses.create(model=model, input=[*compacted.output, {"role": "user", "content": "4"}])
    assert "The gist." in sim.requests[-1].seen.text
    stalled = responses.create(model=model, input="5", background=True).id
    eventually(lambda: len(sim.requests) == 7)
    assert responses.cancel(stalled).status == "cancelled"
    eventually(lambda: not sim.in_flight)
    assert not sim.refusals


def run_agent(gateway, prompt, session=None, **options):
    async def run():
        async with openai.AsyncOpenAI(base_url=gateway.url, api_key="none", max_retries=0) as client:
            agent = agents.Agent("Forecaster", model=agents.OpenAIResponsesModel("gw-model", client), tools=[weather])
            return await agents.Runner.run(agent, prompt, session=session and session(client), **options)

    return asyncio.run(run())


@pytest.mark.pitfall(8, 12)
@pytest.mark.parametrize("memory", ["previous_response_id", "conversation_id", "session"])
def test_an_agent_remembers_its_tool_turns(lab, route, memory):
    sim, profile = lab.profile(route)
    variables = lab.variables(profile)
    sim.script(Reply(reasoning="Look it up.", calls=[Call("weather", {"city": "Omsk"})]), "It snows.", "Still snow.")
    with Gateway(variables) as before:
        kept = before.sdk.conversations.create().id
        options = {
            "previous_response_id": {"auto_previous_response_id": True},
            "conversation_id": {"conversation_id": kept},
            "session": {
                "session": lambda sdk: agents.OpenAIConversationsSession(conversation_id=kept, openai_client=sdk)
            },
        }[memory]
        first = run_agent(before, "Weather?", **options)
    if memory == "previous_response_id":
        options = {memory: first.last_response_id}
    assert run_agent(lab.gateway(variables), "And now?", **options).final_output == "Still snow."
    seen = sim.requests[-1].seen
    assert [text for text in said(sim) if text] == ["Weather?", "It snows.", "And now?"]
    assert (len(seen.calls), len(seen.results), "Snow in Omsk" in seen.text, sim.refusals) == (1, 1, True, [])


def test_an_agents_session_compacts_itself(lab, route):
    sim, profile = lab.profile(route)
    # The SDK compacts only with a model that is named like one of OpenAI's.
    profile["models"].append({**profile["models"][0], "public_alias": "gpt-alias"})
    gateway = lab.gateway(lab.variables(profile))
    history = agents.SQLiteSession("one")

    def session(client):
        return agents.OpenAIResponsesCompactionSession(
            "one", history, client=client, model="gpt-alias", should_trigger_compaction=lambda _: len(sim.requests) == 1
        )

    sim.script("Hello", "She is Ann.")
    for prompt in ("I am Ann.", "Who am I?"):
        run_agent(gateway, prompt, session)
    history.close()
    assert "She is Ann." in sim.requests[-1].seen.text and "I am Ann." not in sim.requests[-1].seen.text


def test_two_replicas_serve_alternate_turns_of_one_chain(site, restart):
    sim, gateway = site
    replicas, last = [gateway, restart(gateway)], None
    for turn in range(6):
        (last,) = chain(replicas[turn % 2], str(turn), after=last, stream=turn % 3 == 0)
    assert said(sim)[::2] == list("012345")
