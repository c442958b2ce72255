"""The presets: for each well-known server, the settings that a profile would otherwise have to give."""

import re
from collections.abc import Callable
from typing import Literal
from urllib.parse import parse_qs, unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import ExtraHeader, Feature, Model, ModelInfo, NetworkPolicy, Profile, ProviderKind, Support
from gateway.core.variables import Var
from gateway.providers import provider_for
from gateway.transport.guard import is_url_without_secrets

_CHAT, _RESPONSES = ProviderKind.OPENAI_COMPATIBLE, ProviderKind.OPENAI_RESPONSES
_ENDPOINT = re.compile(r"/(chat/completions|responses|messages|models)$")
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)$")
_PLAIN_VALUE = re.compile(r"[A-Za-z0-9-]{1,64}")
# A cloud serves OpenAI's models, but may not have OpenAI's hosted tools. Codex offers web search by default.
_NO_HOSTED_TOOLS = ModelInfo(
    capabilities=dict.fromkeys(
        (Feature.WEB_SEARCH, Feature.PAGE_READING, Feature.CODE_INTERPRETER, Feature.IMAGE_GENERATION),
        Support.UNSUPPORTED,
    )
)


class Preset(Struct, frozen=True):
    kind: ProviderKind
    key_variable: str
    url: str | None = None  # None is the URL of the dialect or of the kind. An empty one means no default.
    dialect: str | None = None
    needs_key: bool = True
    # `complete` is for a server that would answer an unknown name with another model.
    model_list: Literal["complete", "partial", "unused"] = "partial"
    # Gets the profile, whose `base_url` is the URL as given, and returns it with the vendor's own settings.
    adapt: Callable[[Profile, Environment], Profile] | None = None


def preset_profile(name: str, url: str | None, environment: Environment) -> Profile:
    """The preset as a dynamic profile."""
    preset = PRESETS[name]
    provider = provider_for(preset.kind)
    default_url = preset.url or provider.dialects.get(preset.dialect or "") or provider.base_url
    profile = Profile(
        id=name,
        kind=preset.kind,
        base_url=url or (default_url if preset.url != "" else ""),
        dialect=preset.dialect,
        credential_env=preset.key_variable if preset.needs_key or environment.text(preset.key_variable) else None,
        network=preset_network_policy(name, url),
        preset=name,
        dynamic=True,
        model_prefix=f"{name}/",
        model_list=preset.model_list,
    )
    if preset.adapt:
        profile = preset.adapt(profile, environment)
    if not profile.base_url:
        raise ConfigError(f"{name} has no default URL. Give one: --provider {name}=URL, or base_url in a profile.")
    return replace(profile, base_url=_normalize_api_url(profile.base_url, urlsplit(default_url).path or "/v1", name))


def preset_network_policy(name: str, url: str | None) -> NetworkPolicy:
    """The operator's own URL may be loopback or private, as a local server's default is. So may an Azure resource."""
    is_public = not url and PRESETS[name].needs_key and name != "azure"
    return NetworkPolicy.PUBLIC if is_public else NetworkPolicy.TRUSTED


def _normalize_api_url(url: str, default_path: str, name: str) -> str:
    """Accepts a URL as servers print it: without a scheme, without the API's path, or with an endpoint's path."""
    if re.fullmatch(r"[^/]+:\d+(/.*)?", url):
        url = f"http://{url}"
    if not is_url_without_secrets(url):
        raise ConfigError(
            f"The URL of {name} must begin with http:// or https://, and have no user, query or fragment."
        )
    parts = urlsplit(url)
    # A server that listens on every address prints 0.0.0.0, which Windows cannot connect to.
    host = re.sub(r"^0\.0\.0\.0(?=:|$)", "127.0.0.1", parts.netloc)
    return f"{parts.scheme}://{host}{_ENDPOINT.sub('', parts.path.rstrip('/')) or default_path}"


def _adapt_azure_profile(profile: Profile, environment: Environment) -> Profile:
    """A URL with `api-version` is the dated API, and any other is the v1 API."""
    url, _, query = (profile.base_url or environment.text("AZURE_OPENAI_ENDPOINT") or "").partition("?")
    url = _ENDPOINT.sub("", url.rstrip("/"))
    deployment = _AZURE_DEPLOYMENT.search(url)
    resource = url[: deployment.start()] if deployment else re.sub(r"/openai(/v1)?$", "", url)
    profile = replace(profile, model_info=_NO_HOSTED_TOOLS)
    if not (query or deployment):
        return replace(profile, base_url=resource and f"{resource}/openai/v1")
    parameters = parse_qs(query)
    if list(parameters) != ["api-version"] or not _PLAIN_VALUE.fullmatch(version := parameters["api-version"][0]):
        raise ConfigError("This azure URL must end with ?api-version=VERSION, and have no other parameter.")
    profile = replace(profile, query=f"api-version={version}", key_header=("api-key", ""))
    if not deployment:
        return replace(profile, base_url=url if url.endswith("/openai/v1") else f"{resource}/openai")
    # The URL chooses the deployment, so no other name may be served.
    name = unquote(deployment[1])
    model = Model(alias=profile.model_prefix + name, upstream=name)
    return replace(profile, kind=_CHAT, dialect="openai", base_url=url, dynamic=False, models=(model,))


def _adapt_bedrock_profile(profile: Profile, environment: Environment) -> Profile:
    url = profile.base_url.rstrip("/")
    if not url:
        region = environment.text("AWS_REGION") or environment.text("AWS_DEFAULT_REGION") or ""
        if not _PLAIN_VALUE.fullmatch(region):
            raise ConfigError("bedrock needs a region. Export AWS_REGION, such as us-east-1, or give its URL.")
        url = f"https://bedrock-mantle.{region}.api.aws"
    profile = replace(profile, model_info=_NO_HOSTED_TOOLS)
    if re.search(r"/anthropic(/v1(/messages)?)?$", url):
        return replace(profile, kind=ProviderKind.ANTHROPIC, base_url=url, key_header=("authorization", "Bearer "))
    return replace(profile, base_url=url if url.count("/") > 2 else f"{url}/openai/v1", vendor_prefix="openai.")


def _adapt_yandex_profile(profile: Profile, environment: Environment) -> Profile:
    if not _PLAIN_VALUE.fullmatch(folder := environment.text("YC_FOLDER_ID") or ""):
        raise ConfigError("yandex needs the id of your Yandex Cloud folder. Export it as YC_FOLDER_ID.")
    return replace(
        profile, key_header=("authorization", "Api-Key "), extra_headers=(ExtraHeader("openai-project", folder),)
    )


PRESETS = {
    "anthropic": Preset(ProviderKind.ANTHROPIC, "ANTHROPIC_API_KEY"),
    "gemini": Preset(ProviderKind.GEMINI, "GEMINI_API_KEY"),
    "openai": Preset(_RESPONSES, "OPENAI_API_KEY"),
    "openrouter": Preset(_CHAT, "OPENROUTER_API_KEY", dialect="openrouter"),
    "deepseek": Preset(_CHAT, "DEEPSEEK_API_KEY", dialect="deepseek"),
    "groq": Preset(_CHAT, "GROQ_API_KEY", dialect="groq"),
    "mistral": Preset(_CHAT, "MISTRAL_API_KEY", dialect="mistral"),
    "xai": Preset(_CHAT, "XAI_API_KEY", "https://api.x.ai/v1"),
    "together": Preset(_CHAT, "TOGETHER_API_KEY", "https://api.together.ai/v1"),
    "yandex": Preset(_CHAT, "YC_API_KEY", "https://llm.api.cloud.yandex.net/v1", adapt=_adapt_yandex_profile),
    "cloudru": Preset(_CHAT, "CLOUDRU_API_KEY", "https://foundation-models.api.cloud.ru/v1"),
    # Azure lists the models that could be deployed, not the deployments.
    "azure": Preset(_RESPONSES, "AZURE_OPENAI_API_KEY", "", model_list="unused", adapt=_adapt_azure_profile),
    "bedrock": Preset(_RESPONSES, "AWS_BEARER_TOKEN_BEDROCK", "", adapt=_adapt_bedrock_profile),
    "ollama": Preset(_CHAT, "OLLAMA_API_KEY", "http://localhost:11434/v1", "ollama", needs_key=False),
    "lmstudio": Preset(_CHAT, "LM_API_TOKEN", "http://localhost:1234/v1", "lmstudio", False, "complete"),
    "vllm": Preset(_CHAT, "VLLM_API_KEY", "http://localhost:8000/v1", "vllm", needs_key=False),
    "llamacpp": Preset(_CHAT, "LLAMA_API_KEY", "http://localhost:8080/v1", "llamacpp", False, "complete"),
    "custom": Preset(_CHAT, Var.GATEWAY_CUSTOM_API_KEY.name, "", needs_key=False),
}
