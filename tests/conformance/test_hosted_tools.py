"""Hosted tools through the OpenAI SDK, on each route whose provider has them."""

import base64

import pytest

from tests.harness.samples import picture, user
from tests.simulators import Reply, Search, Source

PASSAGE = "снег 🌨 идёт"


def goes_on(sim, gateway, response, tools):
    history = [user("Hi"), *(item.model_dump() for item in response.output), user("And?")]
    return gateway.sdk.responses.create(model="gw-model", input=history, tools=tools).output_text, sim.refusals


@pytest.mark.parametrize("route", ["gigachat-v2", "anthropic", "gemini", "openai-responses"])
def test_a_search_has_character_offsets_and_is_accepted_as_input(sim, gateway):
    tools = [{"type": "web_search"}]
    sim.script(
        Reply(["👋 Да. ", PASSAGE, ". Всё."], search=Search(sources=[Source(cites=PASSAGE)], split_markers=True))
    )
    with gateway.sdk.responses.stream(model="gw-model", input="Hi", tools=tools) as stream:
        types = {event.type for event in stream}
        response = stream.get_final_response()
    assert {"response.web_search_call.completed", "response.output_text.annotation.added"} <= types
    (part,) = [part for item in response.output if item.type == "message" for part in item.content]
    assert [(note.url, part.text[note.start_index : note.end_index]) for note in part.annotations] == [
        (Source().url, PASSAGE)
    ]
    assert goes_on(sim, gateway, response, tools) == ("Hello", [])


@pytest.mark.parametrize(
    ("route", "model"),
    [
        ("gigachat-v1", None),
        ("gigachat-v2", None),
        ("gemini", "gemini-3-pro-image-preview"),
        ("openai-responses", None),
    ],
)
def test_a_generated_image_has_its_bytes_and_is_accepted_as_input(lab, route, model):
    sim, gateway = lab.site(route, model=model)
    tools = [{"type": "image_generation"}]
    sim.script(Reply("Вот.", image=picture("JPEG")))
    response = gateway.sdk.responses.create(model="gw-model", input="Hi", tools=tools)
    assert [base64.b64decode(item.result) for item in response.output if item.type == "image_generation_call"] == [
        picture("JPEG")
    ]
    assert goes_on(sim, gateway, response, tools) == ("Hello", [])
    assert "/9j/" not in sim.requests[-1].seen.text
