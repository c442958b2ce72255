"""The models that a gateway offers to a coding agent, and which of them to start on."""

from collections.abc import Sequence
from urllib.parse import urlsplit

import httpx
import msgspec

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import Feature, Support, SupportStatus
from gateway.core.variables import Var
from gateway.transport.guard import is_loopback

# An account lists its weakest model first, and this one is the best that every account has.
_GIGACHAT_DEFAULT = "GigaChat-2-Max"


class _Policy(msgspec.Struct, frozen=True):
    on_unknown: str = "attempt"


class ServedModel(msgspec.Struct, frozen=True, kw_only=True):
    """An entry of `GET /bridge/capabilities`."""

    id: str
    context_window: int
    output_limit: int | None = None
    capabilities: dict[str, str]
    policy: _Policy = _Policy()
    support_status: str = SupportStatus.STABLE
    deprecated: bool = False

    def can(self, feature: Feature) -> bool:
        support = self.capabilities.get(feature)
        return support == Support.SUPPORTED or (support == Support.UNKNOWN and self.policy.on_unknown == "attempt")


class _Manifest(msgspec.Struct):
    models: list[ServedModel]


def fetch_models(url: str, key: str | None) -> list[ServedModel]:
    headers = {b"authorization": f"Bearer {key}".encode()} if key else {}
    remote = not is_loopback(urlsplit(url).hostname or "")
    try:
        response = httpx.get(f"{url}/bridge/capabilities", headers=headers, timeout=30, trust_env=remote)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ConfigError(f"No gateway answers at {url} ({type(error).__name__}). Start it, or check --url.") from None
    if response.status_code in (401, 403):
        raise ConfigError(f"The gateway at {url} wants a valid key. Put yours in GATEWAY_API_KEY.")
    try:
        listed = msgspec.json.decode(response.content, type=_Manifest).models
    except msgspec.DecodeError:
        raise ConfigError(f"{url} gives no list of models (HTTP {response.status_code}). Check --url.") from None
    offers = [offer for offer in listed if offer.support_status != SupportStatus.BLOCKED and offer.can(Feature.CHAT)]
    if not offers:
        raise ConfigError("The gateway serves no model that can chat. Add one to its profile file.")
    return offers


def choose_model(offers: Sequence[ServedModel], asked: str | None, environment: Environment) -> str:
    names = [
        offer.id for offer in sorted(offers, key=lambda offer: (offer.deprecated, not offer.can(Feature.FUNCTIONS)))
    ]
    if not Var.GATEWAY_CONFIG.read(environment):
        asked = (
            asked or Var.GIGACHAT_MODEL.read(environment) or (_GIGACHAT_DEFAULT if _GIGACHAT_DEFAULT in names else None)
        )
    if asked and asked not in names:
        raise ConfigError(f"There is no model {asked}. Give --model one of: {', '.join(names)}.")
    return asked or names[0]
