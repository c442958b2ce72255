"""`behaves_like`, `extra_body` and `extra_headers` in a profile file."""

import pytest

from gateway.config.profile_file.document import ProfileError
from gateway.config.profile_file.load import load_profiles_and_pools
from gateway.core.environment import Environment
from tests.harness.samples import WEATHER

PROFILE = """\
profiles:
  - profile_id: main
    provider_kind: openai_compatible
    base_url: https://example.com/v1
    credential_env: KEY
    {profile}
    models:
      - public_alias: model
        {model}
"""


@pytest.mark.parametrize("route", ["openai-chat", "openai-responses"])
def test_behaves_like_gives_a_deployment_the_facts_of_a_known_model(lab, route):
    sim, gateway = lab.site(route, model="gpt-4o", model_keys={"behaves_like": "GPT-5.1"})
    sim.read = lambda exchange, read=sim.read: read(as_model(exchange, "gpt-5.1"))
    answer = gateway.ask(reasoning={"effort": "high"}, temperature=0.5)
    request = sim.requests[0]
    assert (answer.status, request.seen.effort) == ("completed", "high")
    assert b'"model":"gpt-4o"' in request.raw
    assert "temperature" not in request.body
    assert gateway.pipeline.routes.all[0].select("gw-model", None).context_window == 272_000


def as_model(exchange, model):
    exchange.body["model"] = model
    return exchange


def test_extra_headers_reach_the_provider(lab, route):
    headers = {"X-Title": " My app ", "X-Team": 7, "x-proxy-key": {"env": "PROXY_KEY", "scheme": "Api-Key"}}
    sim, gateway = lab.site(route, {"PROXY_KEY": "s3cret"}, profile={"extra_headers": headers})
    assert gateway.ask(headers={"x-title": "from the client"}).status == "completed"
    sent = sim.requests[0].headers
    assert (sent["x-title"], sent["x-team"], sent["x-proxy-key"]) == ("My app", "7", "Api-Key s3cret")
    assert not any("x-proxy-key" in each.headers for each in sim.traffic if each.path.endswith("/oauth"))


def test_extra_body_is_merged_at_every_depth_and_the_model_wins(lab):
    sim, gateway = lab.site(
        "gemini",
        profile={"extra_body": {"generationConfig": {"topK": 5, "seed": 1}}},
        model_keys={"extra_body": {"generationConfig": {"seed": 2}}},
    )
    answer = gateway.ask(temperature=0.5, tools=[WEATHER])
    config = sim.requests[0].body["generationConfig"]
    assert (config["topK"], config["seed"], config["temperature"]) == (5, 2, 0.5)
    assert "field.fixed_by_profile" not in answer.rules


@pytest.mark.clause("A5")
@pytest.mark.parametrize("field", ["extra_headers", "extra_body", "behaves_like"])
def test_a_request_cannot_set_these_keys(lab, field):
    sim, gateway = lab.site("openai-chat")
    assert gateway.ask(**{field: {"x-title": "a"}}).error["code"] == "unsupported_semantic"
    assert not sim.traffic


@pytest.mark.parametrize(
    ("profile", "model", "line", "words"),
    [
        *((f"extra_body: {{{name}: x}}", "", 6, f"cannot set {name}") for name in ("model", "Stream", "tools", "n")),
        ("", "extra_body: {system_instruction: x}", 9, "cannot set system_instruction"),
        ("extra_body: {a: [{api_key: hunter2}]}", "", 6, "cannot hold a secret"),
        ("extra_body: {a: {env: KEY}}", "", 6, "cannot hold a secret"),
        ('extra_body: {a: "\\udc00"}', "", 6, "only JSON values"),
        ("extra_body: [a]", "", 6, "keys with values"),
        ("extra_body: {1: a}", "", 6, "keys with values"),
        ("extra_headers: {Host: example.org}", "", 6, "cannot set host"),
        ("extra_headers: {api-key: hunter2}", "", 6, "{env: VARIABLE}"),
        ("extra_headers: {api-key: {env: hunter2}}", "", 6, "{env: VARIABLE}"),
        ("extra_headers: {api-key: {value: hunter2}}", "", 6, "{env: VARIABLE}"),
        ("extra_headers: {api-key: {env: NOT_SET}}", "", 6, "NOT_SET is not set"),
        ("extra_headers: {Authorization: {env: KEY}}", "", 6, "carries this profile's credential"),
        ('extra_headers: {a: "b\\r\\nc: d"}', "", 6, "on one line"),
        ('extra_headers: {"a b": c}', "", 6, "header's name"),
        ("extra_headers: {a: b, A: c}", "", 6, "given twice"),
        ("", "behaves_like: gpt-5.4", 9, "Set dialect: openai"),
        ("dialect: openai", "behaves_like: gtp-5.4", 9, "does not know"),
    ],
)
def test_a_wrong_value_is_refused_with_its_line(tmp_path, profile, model, line, words):
    file = tmp_path / "profiles.yaml"
    file.write_text(PROFILE.format(profile=profile, model=model))
    with pytest.raises(ProfileError) as raised:
        load_profiles_and_pools(file, Environment({"KEY": "k"}))
    assert raised.value.line == line
    assert words in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_the_query_of_base_url_is_added_to_every_url(lab, route):
    sim, profile = lab.profile(route)
    profile["base_url"] += "/?api-version=2024-10-21&team=a%20b"
    gateway = lab.gateway(lab.variables(profile), model="gw-model")
    assert gateway.ask().status == "completed"
    assert gateway.run(gateway.pipeline.routes.all[0].handler.list_models({}))
    for request in (each for each in sim.traffic if "oauth" not in each.path):
        assert (request.query["api-version"], request.query["team"]) == ("2024-10-21", "a b")


@pytest.mark.parametrize("query", ["api-key=hunter2", "a=1&Key=hunter2", "sig=hunter2", "a=hunter2#b", "a=hunter2 b"])
def test_a_query_with_a_secret_or_a_wrong_character_is_refused(tmp_path, query):
    file = tmp_path / "profiles.yaml"
    file.write_text(PROFILE.format(profile="", model="").replace("/v1", f"/v1?{query}"))
    with pytest.raises(ProfileError, match=":4: invalid_destination") as raised:
        load_profiles_and_pools(file, Environment({"KEY": "k"}))
    assert "hunter2" not in str(raised.value)
