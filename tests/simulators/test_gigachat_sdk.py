"""Sber's own SDK works against the simulator."""

import base64
import ssl

import gigachat
import pytest
import trustme

from tests.simulators import Call, Reply, Search, Source
from tests.simulators.gigachat import GigaChat
from tests.simulators.probe import NO_ROOTS

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "sky__weather", "description": "Looks up", "parameters": CITY}
ASK = {"role": "user", "content": "Weather?"}


def connect(sim, ssl_context=NO_ROOTS, **credentials):
    urls = {"base_url": sim.base_url, "auth_url": sim.auth_url}
    return gigachat.GigaChat(**urls, model="GigaChat-3-Ultra", ssl_context=ssl_context, **credentials)


@pytest.fixture
def sim():
    with GigaChat() as sim:
        yield sim


@pytest.fixture
def client(sim):
    with connect(sim, credentials=sim.key, scope=sim.scope) as client:
        yield client


def test_v1_text_and_usage_that_leaves_out_the_cache(sim, client):
    sim.script(Reply("Привет", usage=(10, 3, 4)))
    answer = client.chat("Hi")
    assert (answer.choices[0].message.content, answer.model) == ("Привет", "GigaChat-3-Ultra:32.3.18.5")
    assert (answer.usage.prompt_tokens, answer.usage.precached_prompt_tokens, answer.usage.total_tokens) == (6, 4, 9)


def test_v1_stream_survives_cuts_inside_characters(sim, client):
    sim.script(Reply(["При", "вет"], cut_bytes=1))
    choices = [chunk.choices[0] for chunk in client.stream("Hi")]
    assert [(c.delta.content, c.finish_reason) for c in choices] == [("При", None), ("вет", None), ("", "stop")]


def test_v1_tool_round_trip(sim, client):
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
    message = client.chat({"messages": [ASK], "functions": [WEATHER]}).choices[0].message
    assert (message.function_call.name, message.function_call.arguments) == ("sky__weather", {"city": "Omsk"})
    result = {"role": "function", "name": "sky__weather", "content": '{"sky":"snow"}'}
    client.chat({"messages": [ASK, message, result], "functions": [WEATHER]})
    assert sim.requests[1].body["messages"][1]["functions_state_id"] in sim.states
    assert sim.requests[1].seen.text == 'Weather?\n{"sky":"snow"}'


def test_v1_image_is_a_tag_that_can_be_downloaded(sim, client):
    sim.script(Reply("Done", image=b"picture"))
    deltas = [chunk.choices[0].delta for chunk in client.stream({"messages": [ASK], "function_call": "auto"})]
    assert deltas[0].role == "function_in_progress"
    assert base64.b64decode(client.get_image(deltas[2].content.split('"')[1]).content) == b"picture"


def test_v2_text_and_reasoning(sim, client):
    sim.script(Reply("Yes", reasoning="Hm"))
    messages = client.chat.create("Hi").messages
    assert [(m.role, m.content[0].text) for m in messages] == [("reasoning", "Hm"), ("assistant", "Yes")]


def test_v2_streamed_parallel_round_trip(sim, client):
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"}), Call("weather", {"city": "Perm"})]))
    offer = {"tools": [{"functions": {"specifications": [WEATHER]}}], "model_options": {"parallel_tool_calls": True}}
    [done] = client.chat.stream({"messages": [ASK], **offer})
    message = done.messages[0].model_dump(exclude_none=True)
    ids = [part["function_call"]["id"] for part in message["content"]]
    results = [{"function_result": {"id": id, "name": "sky__weather", "result": "{}"}} for id in ids]
    answer = client.chat.create({"messages": [ASK, message, {"role": "tool", "content": results}], **offer})
    assert (len(ids), answer.messages[0].content[0].text) == (2, "Hello")


def test_v2_search_cites_with_markers_that_span_frames(sim, client):
    sources = [Source(cites=False), Source("https://example.com/omsk", cites="It snows")]
    sim.script(Reply("It snows today.", search=Search(sources=sources, split_markers=True)))
    chunks = list(client.chat.stream({"messages": [ASK], "tools": ["web_search"]}))
    parts = [part for chunk in chunks for part in chunk.messages[0].content or ()]
    assert parts[2].inline_data.sources["2"].url == "https://example.com/omsk"
    assert [part.text for part in parts[3:]] == ["It snows [s", "our", "ces", "=[2", "]]", " today."]


def test_files(sim, client):
    id = client.upload_file(("a.png", b"pixels", "image/png")).id_
    client.chat({"messages": [{**ASK, "attachments": [id]}]})
    client.chat.create({"messages": [{"role": "user", "content": [{"files": [{"id": id}]}]}]})
    assert [(m.mime, m.data) for request in sim.requests for m in request.seen.media] == [("image/png", b"pixels")] * 2
    assert client.get_files().data[0].id_ == client.get_file(id).id_ == id
    assert (client.delete_file(id).deleted, sim.files, sim.uploads) == (True, {}, 1)


def test_small_endpoints(client):
    assert "GigaChat-2-Max" in [model.id_ for model in client.get_models().data]
    assert len(client.embeddings(["a"]).data[0].embedding) == 1024
    assert client.tokens_count(["12345"])[0].tokens == 2
    assert client.get_balance().balance


def test_an_expired_token_is_renewed(sim, client):
    client.chat("Hi")
    sim.expire_tokens()
    client.chat("Hi")
    assert (sim.oauth_calls, [request.status for request in sim.requests]) == (2, [200, 401, 200])


def test_user_and_password(sim):
    with connect(sim, user=sim.user, password=sim.password) as client:
        assert client.chat("Hi").choices[0].message.content == "Hello"


def test_a_client_certificate_takes_the_place_of_a_token():
    authority = trustme.CA()
    server, own = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server.verify_mode = ssl.CERT_REQUIRED
    for context in (server, own):
        authority.configure_trust(context)
        authority.issue_cert("127.0.0.1").configure_cert(context)
    with GigaChat(tls=server) as sim, connect(sim, own) as client:
        assert client.chat("Hi").choices[0].message.content == "Hello"
        assert "Authorization" not in sim.requests[0].headers
