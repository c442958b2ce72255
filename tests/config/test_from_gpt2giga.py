import openai
import pytest

from gateway.config.gpt2giga import translate_variables, warnings_for_ignored_variables
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.server.endpoint_table import EndpointTable
from gateway.server.endpoints import ENDPOINTS
from gateway.server.middleware.path_prefix import PathPrefixMiddleware
from tests.simulators.gigachat import GigaChat


def gpt2giga_variables(**settings):
    return {f"GPT2GIGA_{name}": value for name, value in settings.items()}


def translated(variables):
    found = translate_variables(Environment(variables))
    assert found.pop("GATEWAY_ANY_PATH_PREFIX") == "true"
    return found


def from_env_file(lab, start, sim, **settings):
    variables = sim.env() | {"GIGACHAT_MODEL": sim.model} | gpt2giga_variables(PORT="0", **settings)
    (lab.folder / ".env").write_text("".join(f"{name}='{value}'\n" for name, value in variables.items()))
    return start({}, key=settings.get("API_KEY"), model=sim.model)


@pytest.mark.clause("R4", "R6")
def test_a_gpt2giga_env_file_serves_the_same_urls_and_refuses_a_wrong_key(lab, start):
    sim = lab.enter_context(GigaChat())
    settings = {"MODE": "PROD", "HOST": "127.0.0.1", "API_KEY": "team", "ENABLE_API_KEY_AUTH": "True"}
    gateway = from_env_file(lab, start, sim, **settings, LOG_FILENAME="gpt2giga.log").serving()
    calls = [
        lambda sdk: sdk.responses.create(model=sim.model, input="Hi").output_text,
        lambda sdk: sdk.chat.completions.create(model=sim.model, messages=[{"role": "user", "content": "Hi"}]).choices,
        lambda sdk: sdk.embeddings.create(model="EmbeddingsGigaR", input="Hi").data[0].embedding,
        lambda sdk: sim.model in [model.id for model in sdk.models.list()],
    ]
    for prefix in ("", "/v1", "/v2", "/api/v1"):
        with openai.OpenAI(base_url=gateway.origin + prefix, api_key="team", max_retries=0) as sdk:
            for call in calls:
                assert call(sdk)
                with pytest.raises(openai.AuthenticationError):
                    call(sdk.with_options(api_key="wrong"))
    assert not sim.refusals
    assert gateway.http.post(f"{gateway.origin}/ping", headers={"authorization": ""}).status_code == 200
    assert gateway.log.count("GPT2GIGA_") == gateway.log.count("GPT2GIGA_LOG_FILENAME is ignored") == 1


@pytest.mark.clause("R5")
def test_gpt2giga_model_settings_reach_gigachat(lab, start):
    sim = lab.enter_context(GigaChat())
    gateway = from_env_file(
        lab, start, sim, PASS_MODEL="False", EMBEDDINGS="Embeddings", DEFAULT_MAX_TOKENS="77"
    ).serving()
    assert gateway.ask(model="gpt-4o").response["model"] == "gpt-4o"
    assert (sim.requests[-1].seen.model, sim.requests[-1].seen.max_tokens) == (sim.model, 77)
    assert gateway.http.post("/embeddings", json={"model": "text-embedding-3-small", "input": "Hi"}).status_code == 200
    assert sim.traffic[-1].body["model"] == "Embeddings"


def test_an_unsupported_restriction_stops_the_start(lab, start):
    gateway = from_env_file(lab, start, lab.enter_context(GigaChat()), PASS_TOKEN="True")
    assert gateway.child.wait(60) == 1
    assert gateway.log.startswith("Error: GPT2GIGA_PASS_TOKEN is not supported")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"gpt2giga_host": "::1", "GPT2GIGA_CONFIG": "a.yaml"}, {"GATEWAY_HOST": "::1", "GATEWAY_CONFIG": "a.yaml"}),
        (gpt2giga_variables(PORT="1", API_KEY="old") | {"gateway_port": "2", "GATEWAY_API_KEY": "new"}, {}),
        (gpt2giga_variables(API_KEY="k"), {"GATEWAY_API_KEY": "k"}),
        (gpt2giga_variables(API_KEY="k", ENABLE_API_KEY_AUTH="False"), {}),
        (gpt2giga_variables(API_KEY="k", ENABLE_API_KEY_AUTH="False", MODE="prod"), {"GATEWAY_API_KEY": "k"}),
        (gpt2giga_variables(GIGACHAT_API_MODE="v2"), {"GATEWAY_GIGACHAT_API_MODE": "v2"}),
        (gpt2giga_variables(ENABLE_REASONING="True"), {"GATEWAY_DEFAULT_EFFORT": "high"}),
        (gpt2giga_variables(ENABLE_REASONING="True", DISABLE_REASONING="True"), {"GATEWAY_DISABLE_REASONING": "True"}),
        (gpt2giga_variables(LOG_LEVEL="CRITICAL"), {"GATEWAY_LOG_LEVEL": "ERROR"}),
        (gpt2giga_variables(MAX_REQUEST_BODY_BYTES="10485760"), {"GATEWAY_MAX_BODY_MB": "10"}),
        (gpt2giga_variables(SHUTDOWN_TIMEOUT_SECONDS="7.5"), {"GATEWAY_GRACE_SECONDS": "7.5"}),
        (gpt2giga_variables(HTTPS_CERT_FILE="c", HTTPS_KEY_FILE="k"), {}),
        (
            gpt2giga_variables(USE_HTTPS="True", HTTPS_CERT_FILE="c", HTTPS_KEY_FILE="k"),
            {"GATEWAY_TLS_CERT_FILE": "c", "GATEWAY_TLS_KEY_FILE": "k"},
        ),
        (
            gpt2giga_variables(USE_HTTPS="True", HTTPS_CERT_FILE="c", HTTPS_KEY_FILE="k")
            | {"GATEWAY_TLS_CERT_FILE": "own"},
            {},
        ),
        (gpt2giga_variables(CORS_ALLOW_ORIGINS='["*"]'), {"GATEWAY_CORS_ORIGINS": "*"}),
        (
            gpt2giga_variables(MODE="PROD", CORS_ALLOW_ORIGINS='["*", "https://a.example"]') | {"GATEWAY_API_KEY": "k"},
            {"GATEWAY_CORS_ORIGINS": "https://a.example"},
        ),
        (gpt2giga_variables(PASS_TOKEN="False", ENABLE_IMAGES="True", LOGS_IP_ALLOWLIST="[]"), {}),
        (gpt2giga_variables(MAX_IMAGE_FILE_SIZE_BYTES=str(15 * 2**20)), {}),
    ],
)
def test_gpt2giga_variables_are_translated_and_gateway_variables_override_them(variables, expected):
    assert translated(variables) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"MODE": "PROD"},
        {"MODE": "production"},
        {"ENABLE_API_KEY_AUTH": "True"},
        {"ENABLE_API_KEY_AUTH": "ture", "API_KEY": "planted"},
        {"USE_HTTPS": "True"},
        {"PASS_TOKEN": "True"},
        {"ENABLE_IMAGES": "False"},
        {"DISABLE_BUILTIN_TOOL_MAPPING": "True"},
        {"LOGS_IP_ALLOWLIST": '["127.0.0.1"]'},
        {"ADMIN_API_KEY": "planted", "ADMIN_API_ENABLED": "True"},
        {"MAX_IMAGE_FILE_SIZE_BYTES": "1000"},
        {"PORT": "planted"},
    ],
    ids=str,
)
def test_a_refusal_names_the_variable_that_the_operator_wrote_and_not_its_value(settings):
    with pytest.raises(ConfigError, match=f"GPT2GIGA_{next(iter(settings))}") as refusal:
        translate_variables(Environment(gpt2giga_variables(**settings)))
    assert "planted" not in str(refusal.value)


def test_each_variable_that_does_nothing_gets_one_warning():
    variables = gpt2giga_variables(
        PORT="1", UI_ENABLED="True", NOVEL="planted", API_KEY="planted", ENABLE_API_KEY_AUTH="False"
    )
    found = warnings_for_ignored_variables(Environment(variables))
    assert [warning.split()[0] for warning in found] == ["GPT2GIGA_NOVEL", "GPT2GIGA_UI_ENABLED", "GPT2GIGA_API_KEY"]
    assert "planted" not in str(found)


def test_without_gpt2giga_variables_nothing_is_translated():
    assert translate_variables(Environment({"GATEWAY_PORT": "1"})) == {}


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        ("/api/v1/embeddings", "/v1/embeddings"),
        ("/v1/v1/responses", "/v1/responses"),
        ("/v1//responses", "/v1/responses"),
        ("/v2/v1/chat/completions", "/v2/chat/completions"),
        ("/proxy/models/team/v1", "/models/team/v1"),
        ("/conversations/models", "/conversations/models"),
        ("/ui/", "/ui/"),
        ("/nothing/known", "/nothing/known"),
    ],
)
def test_an_extra_path_prefix_is_removed(path, meant):
    assert PathPrefixMiddleware(None, EndpointTable(ENDPOINTS)).without_extra_prefix(path) == meant
