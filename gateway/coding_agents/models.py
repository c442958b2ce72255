"""The models that a gateway offers to a coding agent, and the choice of its default model."""

from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

import httpx
import msgspec

from gateway.config.providers import chosen_presets
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import Feature, Policy, Support, SupportStatus
from gateway.core.selection import Selection
from gateway.core.variables import Var
from gateway.transport.guard import is_loopback

# An account lists its weakest model first, so the first is a poor default. This is the best that every account has.
_GIGACHAT_DEFAULT = "GigaChat-2-Max"
_MAX_SHOWN = 40


class ServedModel(msgspec.Struct, frozen=True, kw_only=True):
    """An entry of `GET /bridge/capabilities`."""

    id: str
    context_window: int
    output_limit: int | None = None
    capabilities: dict[str, str]
    policy: Policy = Policy()
    support_status: str = SupportStatus.STABLE
    deprecated: bool = False

    @classmethod
    def from_selection(cls, selection: Selection) -> "ServedModel":
        return cls(
            id=selection.alias,
            context_window=selection.context_window,
            output_limit=selection.output_limit,
            capabilities={feature.value: support for feature, support in selection.capabilities.items()},
            policy=selection.model.policy,
            support_status=selection.status,
            deprecated=selection.model.deprecated,
        )

    def can(self, feature: Feature) -> bool:
        return self.policy.allows(self.capabilities.get(feature, Support.UNSUPPORTED))


class _CapabilitiesResponse(msgspec.Struct):
    models: list[ServedModel]


def fetch_models(url: str, key: str | None) -> list[ServedModel]:
    headers = {b"authorization": f"Bearer {key}".encode()} if key else {}
    is_remote = not is_loopback(urlsplit(url).hostname or "")
    try:
        response = httpx.get(f"{url}/bridge/capabilities", headers=headers, timeout=30, trust_env=is_remote)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ConfigError(f"No gateway answers at {url} ({type(error).__name__}). Start it, or check --url.") from None
    if response.status_code in (401, 403):
        raise ConfigError(f"The gateway at {url} requires a valid key. Put yours in GATEWAY_API_KEY.")
    try:
        listed = msgspec.json.decode(response.content, type=_CapabilitiesResponse).models
    except msgspec.DecodeError:
        raise ConfigError(
            f"{url} did not return a list of models (HTTP {response.status_code}). Check --url."
        ) from None
    return chat_models(listed)


def chat_models(models: Iterable[ServedModel]) -> list[ServedModel]:
    return [model for model in models if model.support_status != SupportStatus.BLOCKED and model.can(Feature.CHAT)]


def choose_model(models: Sequence[ServedModel], requested: str | None, environment: Environment) -> str:
    if not models:
        raise ConfigError(
            "The gateway serves no chat model. Check that the provider has one, or add one to the profile file. "
            "`gateway doctor` shows the models of each route."
        )
    names = [
        model.id for model in sorted(models, key=lambda model: (model.deprecated, not model.can(Feature.FUNCTIONS)))
    ]
    if not (requested or Var.GATEWAY_CONFIG.is_set(environment)):
        if presets := chosen_presets(environment):
            named = Var.GATEWAY_PROVIDER_MODELS.read(environment)
            requested = (
                named[0] if named else _require_single_model([name for name in names if name.split("/")[0] in presets])
            )
        else:
            requested = Var.GIGACHAT_MODEL.read(environment) or (
                _GIGACHAT_DEFAULT if _GIGACHAT_DEFAULT in names else None
            )
    if requested and requested not in names:
        raise ConfigError(f"There is no model {requested}. Give --model one of: {_format_model_names(names)}.")
    return requested or names[0]


def _require_single_model(names: Sequence[str]) -> str:
    """Among several, the user must choose: a provider's first model may be its most expensive one."""
    if len(names) != 1:
        choices = f" one of: {_format_model_names(names)}" if names else " as PROVIDER/model"
        raise ConfigError(f"Choose a model. Give --model{choices}.")
    return names[0]


def _format_model_names(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_SHOWN]) + (", and others" if len(names) > _MAX_SHOWN else "")
