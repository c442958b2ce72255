"""Azure and Bedrock. Each request must have the address and the credential that the vendor's SDK sends to one mock."""

from contextlib import suppress

import anthropic
import openai
import pytest
from aiohttp import web
from openai.providers import bedrock

from gateway.config.presets import PRESETS
from tests.simulators.openai_responses import OpenAIResponses
from tests.simulators.server import Server

KEY, VERSION = "cloud-key", "2025-04-01-preview"
MESSAGES = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def mock():
    """Gives its origin and the requests that it got. It refuses them all."""
    requests = []

    async def record(request):
        if request.method == "POST":
            names = ("authorization", "api-key", "x-api-key", "openai-project")
            headers = {name: request.headers[name] for name in names if name in request.headers}
            requests.append((request.path_qs, headers, (await request.json())["model"]))
        return web.json_response({"error": {"message": "Recorded."}}, status=400)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", record)
    server = Server(app, 0, None)
    yield f"http://127.0.0.1:{server.port}", requests
    server.stop()


def azure_v1(origin, model):
    openai.OpenAI(base_url=f"{origin}/openai/v1", api_key=KEY).responses.create(model=model, input="Hi")


def azure_dated_responses(origin, model):
    openai.AzureOpenAI(azure_endpoint=origin, api_key=KEY, api_version=VERSION).responses.create(
        model=model, input="Hi"
    )


def azure_dated_chat(origin, model):
    client = openai.AzureOpenAI(azure_endpoint=origin, api_key=KEY, api_version=VERSION)
    client.chat.completions.create(model=model, messages=MESSAGES)


def bedrock_responses(origin, model):
    provider = bedrock(base_url=f"{origin}/openai/v1", api_key=KEY, region="us-east-1")
    openai.OpenAI(provider=provider).responses.create(model=model, input="Hi")


def bedrock_messages(origin, model):
    client = anthropic.AnthropicBedrockMantle(base_url=f"{origin}/anthropic", api_key=KEY, aws_region="us-east-1")
    client.messages.create(model=model, messages=MESSAGES, max_tokens=16)


@pytest.mark.parametrize(
    ("name", "path", "model", "call_sdk"),
    [
        ("azure", "/", "prod", azure_v1),
        ("azure", f"/openai/responses?api-version={VERSION}", "prod", azure_dated_responses),
        ("azure", f"/openai/deployments/prod/chat/completions?api-version={VERSION}", "prod", azure_dated_chat),
        ("bedrock", "", "openai.gpt-5.4", bedrock_responses),
        ("bedrock", "/anthropic", "anthropic.claude-sonnet-4-6", bedrock_messages),
    ],
)
def test_a_request_is_addressed_and_signed_as_the_vendors_sdk_does_it(lab, mock, name, path, model, call_sdk):
    origin, requests = mock
    with suppress(openai.BadRequestError, anthropic.BadRequestError):
        call_sdk(origin, model)
    variables = {"GATEWAY_PROVIDERS": f"{name}={origin}{path}", PRESETS[name].key_variable: KEY}
    lab.gateway(variables).ask(model=f"{name}/{model}")
    from_sdk, from_gateway = requests
    assert from_gateway == from_sdk


@pytest.mark.clause("R5")
def test_an_azure_deployments_url_serves_no_other_name(lab, mock):
    origin, requests = mock
    variables = {"GATEWAY_PROVIDERS": f"azure={origin}/openai/deployments/a?api-version=1", "AZURE_OPENAI_API_KEY": KEY}
    assert (lab.gateway(variables).ask(model="azure/b").error["code"], requests) == ("unknown_model_alias", [])


def test_bedrocks_name_for_an_openai_model_keeps_its_reasoning_effort(lab):
    sim = lab.enter_context(OpenAIResponses(models=["openai.gpt-5.4"]))
    gateway = lab.gateway({"GATEWAY_PROVIDERS": f"bedrock={sim.base_url}", "AWS_BEARER_TOKEN_BEDROCK": sim.key})
    gateway.ask(model="bedrock/openai.gpt-5.4", reasoning={"effort": "high"})
    assert sim.requests[0].body["reasoning"]["effort"] == "high"


def test_yandex_gets_its_own_key_scheme_and_the_folder(lab, mock):
    origin, requests = mock
    gateway = lab.gateway({"GATEWAY_PROVIDERS": f"yandex={origin}", "YC_API_KEY": KEY, "YC_FOLDER_ID": "b1g"})
    gateway.ask(model="yandex/gpt://b1g/yandexgpt/latest")
    headers = {"authorization": f"Api-Key {KEY}", "openai-project": "b1g"}
    assert requests == [("/v1/chat/completions", headers, "gpt://b1g/yandexgpt/latest")]
