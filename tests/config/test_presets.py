"""Presets: what `--provider`, `--model` and `preset:` make of their input."""

import pytest
import yaml

from gateway.config.presets import PRESETS
from gateway.config.profiles import configured_profiles
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, GatewayError
from gateway.core.profile import NetworkPolicy
from gateway.routing.table import load_routes
from tests.harness.samples import ROOT

KEYS = {preset.key_variable: "key" for preset in PRESETS.values()}
CLOUDS = {"AWS_REGION": "us-east-1", "YC_FOLDER_ID": "b1g", "AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/"}


def profiles(providers=None, **variables):
    return configured_profiles(Environment({"GATEWAY_PROVIDERS": providers or "", **variables}))


@pytest.fixture
def from_file(tmp_path):
    def load(*sections, **variables):
        (tmp_path / "p.yaml").write_text(yaml.safe_dump({"profiles": list(sections)}))
        return profiles(GATEWAY_CONFIG=str(tmp_path / "p.yaml"), **variables)

    return load


@pytest.mark.parametrize("name", [name for name in PRESETS if name != "custom"])
def test_the_flag_and_the_profile_key_give_the_same_profile_which_the_docs_describe(name, from_file):
    [profile] = profiles(name, **KEYS, **CLOUDS)
    assert from_file({"preset": name.upper()}, **KEYS, **CLOUDS) == [profile]
    assert (profile.model_prefix, profile.credential_env) == (f"{name}/", PRESETS[name].key_variable)
    [row] = [line for line in (ROOT / "docs/presets.md").read_text().splitlines() if line.startswith(f"| `{name}` | `")]
    assert profile.credential_env in row and (name in ("azure", "bedrock") or profile.base_url in row)


@pytest.mark.parametrize(
    ("provider", "base_url"),
    [
        ("ollama=http://127.0.0.1:11434", "http://127.0.0.1:11434/v1"),
        (" Ollama = 127.0.0.1:11434 ", "http://127.0.0.1:11434/v1"),
        ("vllm=http://0.0.0.0:8000/", "http://127.0.0.1:8000/v1"),
        ("custom=http://localhost:9/api/v4/chat/completions", "http://localhost:9/api/v4"),
        ("groq=http://[::1]:9/", "http://[::1]:9/openai/v1"),
        ("gemini=http://localhost:9", "http://localhost:9/v1beta"),
        ("azure=https://r.openai.azure.com/openai/v1/", "https://r.openai.azure.com/openai/v1"),
        ("bedrock=https://bedrock-mantle.eu-west-1.api.aws", "https://bedrock-mantle.eu-west-1.api.aws/openai/v1"),
    ],
)
def test_a_url_is_accepted_as_its_server_prints_it(provider, base_url):
    [profile] = profiles(provider)
    assert (profile.base_url, profile.network) == (base_url, NetworkPolicy.TRUSTED)


@pytest.mark.clause("X2")
def test_a_vendors_default_url_must_be_public():
    assert profiles("anthropic")[0].network is NetworkPolicy.PUBLIC


@pytest.mark.parametrize(
    ("providers", "words"),
    [
        ("antropic", "Did you mean anthropic?"),
        ("sk-ant-planted-0123456789", "no provider of that name"),
        ("http://localhost:1234", "custom=URL"),
        ("gigachat", "GIGACHAT_CREDENTIALS"),
        ("custom", "no default URL"),
        ("azure", "no default URL"),
        ("custom=https://me:planted@localhost", "no user"),
        ("custom=ftp://localhost", "must begin with http"),
        ("custom=https://localhost/v1?key=planted", "query"),
        ("azure=https://localhost/openai?api-version=1&api-key=planted", "no other parameter"),
        ("azure=https://localhost/openai/deployments/mine", "api-version"),
        ("vllm=localhost:1,vllm=localhost:2", "two URLs"),
        ("bedrock", "AWS_REGION"),
        ("yandex", "YC_FOLDER_ID"),
    ],
)
def test_a_bad_provider_gets_a_message_with_the_fix_and_no_secret(providers, words):
    with pytest.raises(ConfigError) as raised:
        profiles(providers)
    assert words in str(raised.value) and "planted" not in str(raised.value)


def test_only_a_flag_chooses_a_preset_and_gigachat_stays_if_it_has_a_credential(from_file):
    def ids(*arguments, **variables):
        return [profile.id for profile in profiles(*arguments, **variables)]

    assert ids(**KEYS) == ["gigachat"]
    assert ids("groq,ollama") == ["groq", "ollama"]
    assert ids(GATEWAY_PROVIDER_MODELS="ollama/qwen3:8b", GIGACHAT_CREDENTIALS="key") == ["gigachat", "ollama"]
    assert ids(GATEWAY_PROVIDER_MODELS="Qwen/Qwen3") == ["gigachat"]
    assert [each.id for each in from_file({"preset": "vllm"}, GATEWAY_PROVIDER_MODELS="openai/gpt-oss")] == ["vllm"]


@pytest.mark.clause("R5")
def test_the_prefix_alone_chooses_the_route_and_a_request_never_implies_a_preset():
    routes = load_routes(Environment({"GATEWAY_PROVIDERS": "openrouter,anthropic", **KEYS}))
    route, alias = routes.resolve("openrouter/anthropic/claude-x")
    assert (route.profile.id, route.select(alias, None).model.upstream) == ("openrouter", "anthropic/claude-x")
    for name in ("claude-x", "anthropic/", "anthropic", "Anthropic/claude-x", "groq/llama"):
        with pytest.raises(GatewayError, match="no model of that name"):
            routes.resolve(name)


def test_several_profiles_are_dynamic_and_only_the_first_gigachat_one_has_no_prefix(from_file):
    kinds = {"claude": "anthropic", "mine": "gigachat", "team": "gigachat"}
    sections = [
        {"profile_id": name, "provider_kind": kind, "model_inventory": "dynamic", "credential_env": "KEY"}
        for name, kind in kinds.items()
    ]
    loaded = from_file(*sections, {"preset": "vllm", "profile_id": "gpu", "default_model": "qwen"}, KEY="key")
    assert [profile.model_prefix for profile in loaded] == ["claude/", "", "team/", "gpu/"]
    assert loaded[-1].default_model == "gpu/qwen"


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"preset": "olama"}, "Did you mean ollama?"),
        ({"preset": "ollama", "provider_kind": "gemini"}, "Remove one"),
        ({"preset": "groq"}, "GROQ_API_KEY is not set"),
        ({"preset": "custom"}, "no default URL"),
    ],
)
def test_a_bad_preset_in_a_file_is_reported_with_its_line(from_file, section, words):
    with pytest.raises(ConfigError, match=r"p\.yaml:\d+") as raised:
        from_file(section)
    assert words in str(raised.value)
