"""The real `openai` SDK and `openai-agents`, on every route."""

import asyncio
import json

import agents
import openai
import pytest
from pydantic import BaseModel

from tests.harness.samples import said
from tests.harness.sites import ALIAS
from tests.simulators import Call, Fault, Reply, Search, Source

OMSK = Call("weather", {"city": "Omsk"})


class Place(BaseModel):
    city: str


class Forecast(BaseModel):
    sky: str


TOOLS = [openai.pydantic_function_tool(Place, name="weather")]


def streamed(sdk, **fields):
    with sdk.chat.completions.stream(**fields) as stream:
        return stream.get_final_completion()


@pytest.mark.clause("A7", "A10")
@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")  # The SDK's own `parsed` field raises them.
@pytest.mark.parametrize("feed", [lambda it: it, lambda it: it.model_dump()], ids=["object", "model_dump"])
def test_a_reply_parsed_by_the_sdk_is_accepted_as_input(lab, route, stream, feed):
    sim, gateway = lab.site(route)

    def ask(**fields):
        fields = {"model": ALIAS, "messages": messages, **fields}
        completion = streamed(gateway.sdk, **fields) if stream else gateway.sdk.chat.completions.parse(**fields)
        messages.append(feed(completion.choices[0].message))
        return completion.choices[0].message

    sim.script(Reply(reasoning="Hm.", calls=[OMSK]), '{"sky":"snow"}')
    messages = [said("user", "Weather?")]
    (call,) = ask(tools=TOOLS, reasoning_effort="low").tool_calls
    assert call.function.parsed_arguments == Place(city="Omsk")
    messages.append({"role": "tool", "tool_call_id": call.id, "content": "snow"})
    assert ask(response_format=Forecast).parsed == Forecast(sky="snow")
    messages.append(said("user", "Thanks"))
    assert ask().content == "Hello"


def test_the_stream_helper_joins_parallel_calls_and_citations(lab):
    sim, gateway = lab.site("anthropic")
    sources = [Source("https://a.example/", "A", "Snow"), Source("https://b.example/", "B", "wind")]
    sim.script(Reply("Snow and wind.", search=Search("weather", sources), calls=[OMSK, OMSK], pace=0.001))
    fields = {"model": ALIAS, "messages": [said("user", "Hi")], "tools": TOOLS, "web_search_options": {}}
    message = streamed(gateway.sdk, **fields).choices[0].message
    assert [call.function.parsed_arguments for call in message.tool_calls] == [Place(city="Omsk")] * 2
    assert [annotation.url_citation.title for annotation in message.annotations] == ["A", "B"]


def test_a_failure_in_mid_stream_raises_with_our_message(lab):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(Fault.no_terminal())
    with pytest.raises(openai.APIError, match="The provider's reply is broken"):
        list(gateway.sdk.chat.completions.create(model=ALIAS, messages=[said("user", "Hi")], stream=True))


@pytest.mark.clause("A7", "A10")
@pytest.mark.parametrize("model", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
def test_an_agent_calls_its_tool_and_continues_with_another_turn(lab, route, stream, model):
    sim, gateway = lab.site(route)
    sim.script(Reply("Looking.", reasoning="Hm.", calls=[OMSK]), "It snows.")
    asked = []

    @agents.function_tool
    def weather(city: str) -> str:
        asked.append(city)
        return json.dumps({"sky": "snow"})

    async def run(agent, history):
        if not stream:
            return await agents.Runner.run(agent, history)
        result = agents.Runner.run_streamed(agent, history)
        async for _ in result.stream_events():
            pass
        return result

    async def converse():
        async with openai.AsyncOpenAI(base_url=gateway.url, api_key="none", max_retries=0) as client:
            settings = agents.ModelSettings(reasoning={"effort": "low"})
            agent = agents.Agent("Forecaster", tools=[weather], model=model(ALIAS, client), model_settings=settings)
            first = await run(agent, "Weather?")
            second = await run(agent, [*first.to_input_list(), said("user", "Thanks")])
            return first.final_output, second.final_output

    agents.set_tracing_disabled(True)
    assert asyncio.run(converse()) == ("It snows.", "Hello")
    assert (asked, sim.refusals) == (["Omsk"], [])


@pytest.mark.clause("S15")
@pytest.mark.parametrize("route", ["gigachat-v1", "gigachat-v2"])
@pytest.mark.parametrize("model", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
def test_an_agents_strict_tool_runs_when_the_model_omits_an_optional_parameter(lab, route, model):
    sim, gateway = lab.site(route)
    sim.script(Reply(calls=[OMSK]), "It snows.")
    asked = []

    @agents.function_tool
    def weather(city: str, days: int | None = None) -> str:
        asked.append((city, days))
        return "snow"

    async def run():
        async with openai.AsyncOpenAI(base_url=gateway.url, api_key="none", max_retries=0) as client:
            agent = agents.Agent("Forecaster", tools=[weather], model=model(ALIAS, client))
            return (await agents.Runner.run(agent, "Weather?")).final_output

    agents.set_tracing_disabled(True)
    assert (weather.strict_json_schema, weather.params_json_schema["required"]) == (True, ["city", "days"])
    assert (asyncio.run(run()), asked, sim.refusals) == ("It snows.", [("Omsk", None)], [])
    assert sim.requests[0].seen.functions[0].schema["required"] == ["city"]
