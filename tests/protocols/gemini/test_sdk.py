"""The `google-genai` SDK as the judge."""

import pydantic
import pytest
from google.genai import errors, types

from tests.conformance.test_switching import all_routes
from tests.harness.gemini import sdk
from tests.harness.samples import pdf, png
from tests.harness.sites import ALIAS
from tests.simulators import Call, Fault, Reply

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

THINKING = types.ThinkingConfig(include_thoughts=True, thinking_level="MEDIUM")


class City(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=20)
    people: int | None


def weather(city: str) -> str:
    """Tells the weather."""
    return f"It snows in {city}."


@clause("A10")
@pitfall(8)
def test_a_chat_calls_functions_by_itself_and_keeps_provider_state(lab, route, stream):
    sim, gateway = lab.site(route)
    sim.script(Reply(["Let me ", "look."], reasoning="Hm.", calls=[Call("weather", {"city": "Омск"})]), "Snow.", "Yes.")
    with sdk(gateway) as client:
        chat = client.chats.create(model=ALIAS, config={"tools": [weather], "thinking_config": THINKING})
        for prompt in ("Weather?", "Sure?"):
            chunks = list(chat.send_message_stream(prompt)) if stream else [chat.send_message(prompt)]

    assert "".join(chunk.text or "" for chunk in chunks) == "Yes."
    assert chunks[-1].usage_metadata.total_token_count > 0
    assert "state_dropped" not in chunks[-1].sdk_http_response.headers.get("x-gateway-adjusted", "")
    seen = sim.requests[-1].seen
    assert (seen.calls, "It snows in Омск." in seen.results[0].text) == ([Call("weather", {"city": "Омск"})], True)
    assert [message.text for message in seen.messages if message.role == "assistant" and message.text] == [
        "Let me look.",
        "Snow.",
    ]
    assert not sim.refusals


@clause("A10")
@pitfall(9)
def test_a_tool_loop_changes_provider_at_every_step(lab):
    sims, variables = all_routes(lab)
    config = {"tools": [weather], "thinking_config": THINKING, "automatic_function_calling": {"disable": True}}
    history = [types.UserContent("Go")]
    with sdk(lab.gateway(variables)) as client:
        for step, (alias, sim) in enumerate([*sims.items()] * 2):
            sim.script(Reply(reasoning="Hm.", calls=[Call("weather", {"city": str(step)})]))
            reply = client.models.generate_content(model=alias, contents=history, config=config)
            result = types.Part.from_function_response(name="weather", response={"result": f"step {step}"})
            history += [reply.candidates[0].content, types.UserContent([result])]
            results = sim.requests[-1].seen.results
            assert [f"step {index}" in each.text for index, each in enumerate(results)] == [True] * step
            assert not sim.refusals


@clause("S15")
def test_structured_output_with_files(lab, route):
    sim, gateway = lab.site(route)
    sim.script('{"name": "Омск", "people": null}')
    files = [types.Part.from_bytes(data=png(255), mime_type="image/png")]
    files.append(types.Part.from_bytes(data=pdf("\xff?>~" * 3), mime_type="application/pdf"))
    config = {"response_mime_type": "application/json", "response_schema": City, "top_k": 40}
    with sdk(gateway) as client:
        reply = client.models.generate_content(model=ALIAS, contents=["Which city?", *files], config=config)

    assert reply.parsed == City(name="Омск", people=None)
    assert [media.data for media in sim.requests[0].seen.media] == [file.inline_data.data for file in files]
    assert not sim.refusals


@clause("E1", "S9")
@pitfall(26)
def test_errors_are_raised_before_and_during_a_stream(lab):
    sim, gateway = lab.site("anthropic")
    sim.script(Reply(["Half ", "of it"], fault=Fault.cut()))
    with sdk(gateway) as client:
        with pytest.raises(errors.ServerError, match="provider_protocol_error"):
            list(client.models.generate_content_stream(model=ALIAS, contents="Hi"))
        with pytest.raises(errors.ClientError) as unknown:
            client.models.generate_content(model="other", contents="Hi")
    assert (unknown.value.code, unknown.value.status) == (404, "NOT_FOUND")


def test_models_counts_and_embeddings_on_gigachat(lab):
    sim, gateway = lab.built_in({"GATEWAY_API_KEY": "a-key-for-this-test"})
    with sdk(gateway, "/v2") as client:
        names = [model.name for model in client.models.list(config={"page_size": 2})]
        model = client.models.get(model=sim.model)
        count = client.models.count_tokens(model=sim.model, contents="How many tokens?")
        vectors = client.models.embed_content(model="Embeddings", contents=["a", "b"]).embeddings

    assert names == [f"models/{each['id']}" for each in gateway.http.get("/models").json()["data"]]
    assert (model.input_token_limit > 0, "countTokens" in model.supported_actions) == (True, True)
    assert count.total_tokens > 0
    expected = gateway.sdk.embeddings.create(model="Embeddings", input=["a", "b"], encoding_format="float").data
    assert [vector.values for vector in vectors] == [each.embedding for each in expected]


def test_the_task_type_and_the_title_reach_a_gemini_route(lab):
    sim, gateway = lab.site("gemini", model="gemini-embedding-001")
    config = {"task_type": "RETRIEVAL_DOCUMENT", "title": "Omsk", "output_dimensionality": 128}
    with sdk(gateway) as client:
        (vector,) = client.models.embed_content(model=ALIAS, contents="It snows.", config=config).embeddings

    (sent,) = sim.traffic[-1].body["requests"]
    assert (sent["taskType"], sent["title"], len(vector.values)) == ("RETRIEVAL_DOCUMENT", "Omsk", 128)
