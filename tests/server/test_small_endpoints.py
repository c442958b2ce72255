"""`/embeddings` and `/responses/input_tokens`."""

import json

import pytest

from gateway.providers.gemini import PROVIDER as GEMINI
from tests.harness.gateway import rules_of
from tests.harness.samples import WEATHER, call, image, output, picture, user
from tests.simulators.wire import count_tokens

EMBEDDERS = [
    ("gigachat-v1", "Embeddings"),
    ("openai-chat", "text-embedding-3-small"),
    ("gemini", "gemini-embedding-001"),
]


@pytest.mark.parametrize(("route", "model"), EMBEDDERS)
def test_the_sdks_default_base64_equals_the_floats(lab, route, model):
    sim, gateway = lab.site(route, model=model)
    packed = gateway.sdk.embeddings.create(model="gw-model", input=["один", "two", "один"])
    plain = gateway.sdk.embeddings.create(model="gw-model", input="two", encoding_format="float")
    one, two, again = (item.embedding for item in packed.data)
    assert (packed.model, one == again, one == two, sim.refusals) == ("gw-model", True, False, [])
    assert two == pytest.approx(plain.data[0].embedding, abs=1e-6)


def test_geminis_shortened_vectors_get_unit_length():
    body = json.dumps({"embeddings": [{"values": values} for values in ([0.3, 0.4], [0.6, 0.8], [0, 0])]})
    assert GEMINI.read_embeddings(body.encode()).vectors == [[0.6, 0.8], [0.6, 0.8], [0, 0]]


def test_gigachats_usage_is_summed_over_the_items(lab):
    _, gateway = lab.built_in()
    reply = gateway.http.post("/embeddings", json={"input": ["a" * 8, "b" * 12]}).json()
    assert (reply["model"], reply["usage"]) == ("EmbeddingsGigaR", {"prompt_tokens": 5, "total_tokens": 5})


@pytest.mark.clause("R5")
def test_without_pass_model_every_name_means_the_embeddings_model(lab):
    variables = {"GATEWAY_PASS_MODEL": "no", "GIGACHAT_MODEL": "GigaChat-2", "GATEWAY_EMBEDDINGS_MODEL": "Embeddings"}
    sim, gateway = lab.built_in(variables)
    reply = gateway.http.post("/embeddings", json={"model": "text-embedding-3-small", "input": "a"})
    assert (reply.json()["model"], rules_of(reply)) == ("text-embedding-3-small", {"model.replaced"})
    assert sim.traffic[-1].body["model"] == "Embeddings"


@pytest.mark.clause("R5")
def test_without_pass_model_a_presets_embeddings_model_is_not_replaced(lab):
    local, profile = lab.profile("openai-chat", model="text-embedding-3-small")
    variables = {"GATEWAY_PASS_MODEL": "no", "GIGACHAT_MODEL": "GigaChat-2", "GATEWAY_CUSTOM_API_KEY": local.key}
    gigachat, gateway = lab.built_in({**variables, "GATEWAY_PROVIDERS": f"custom={profile['base_url']}"})

    reply = gateway.http.post("/embeddings", json={"model": "custom/text-embedding-3-small", "input": "a"})

    assert (reply.status_code, rules_of(reply)) == (200, set())
    assert [each.body["model"] for each in local.traffic if each.path.endswith("/embeddings")] == [
        "text-embedding-3-small"
    ]
    assert not any(each.path.endswith("/embeddings") for each in gigachat.traffic)


@pytest.mark.parametrize(
    ("fields", "code", "param"),
    [
        ({"input": []}, "invalid_request", "input"),
        ({"input": ["a", ""]}, "invalid_request", "input"),
        ({"input": ["a", [1]]}, "invalid_request", "input"),
        ({"input": ["a"] * 2049}, "invalid_request", "input"),
        ({"input": [1, 2]}, "unsupported_semantic", "input"),
        ({"dimensions": 8}, "unsupported_semantic", "dimensions"),
        ({"model": "GigaChat-2"}, "unsupported_semantic", "model"),
        ({"input": "a" * 9000}, "context_length_exceeded", None),
    ],
)
def test_a_bad_embeddings_request_names_its_field(lab, fields, code, param):
    _, gateway = lab.built_in()
    error = gateway.http.post("/embeddings", json={"model": "Embeddings", "input": "a", **fields}).json()["error"]
    assert (error["code"], error["param"]) == (code, param)


@pytest.mark.clause("S2")
@pytest.mark.parametrize("route", ["anthropic", "gemini", "openai-responses"])
def test_the_providers_own_count_covers_tools_and_history(lab, route):
    sim, gateway = lab.site(route)
    count = gateway.sdk.responses.input_tokens.count
    bare, equipped = (count(model="gw-model", input="Hi", tools=tools).input_tokens for tools in ([], [WEATHER]))
    assert 0 < bare < equipped == gateway.ask(tools=[WEATHER]).response["usage"]["input_tokens"]
    assert sim.refusals == []


@pytest.mark.clause("S2")
def test_gigachat_counts_tools_and_calls_as_text_and_leaves_out_attachments(lab, mode):
    sim, gateway = lab.site(f"gigachat-{mode}")
    history = [user("Hi", image(picture("WEBP"), "image/webp")), call("a"), output("a", "snow")]
    counted = gateway.http.post("/responses/input_tokens", json=gateway.body(history, tools=[WEATHER]))
    texts = sim.traffic[-1].body["input"]
    assert [any(word in text for text in texts) for word in ("Hi", "Omsk", "snow", "Tells the weather")] == [True] * 4
    assert counted.json()["input_tokens"] == sum(map(count_tokens, texts))
    assert {"gigachat.text_counted", "gigachat.files_not_counted"} <= rules_of(counted)
    assert not any("files" in request.path for request in sim.traffic)


@pytest.mark.clause("S2")
def test_a_route_that_cannot_count_refuses_and_never_estimates(lab):
    sim, gateway = lab.site("openai-chat")
    error = gateway.http.post("/responses/input_tokens", json=gateway.body()).json()["error"]
    assert (error["code"], error["param"], sim.traffic) == ("unsupported_semantic", "model", [])
