"""A gateway in front of a simulator. A provider listed in `ROUTES` gets the whole conformance suite."""

from contextlib import ExitStack
from dataclasses import dataclass, field

import yaml

from tests.harness.gateway import Gateway
from tests.simulators.anthropic import Anthropic
from tests.simulators.gemini import Gemini
from tests.simulators.gigachat import GigaChat
from tests.simulators.openai_chat import OpenAIChat
from tests.simulators.openai_responses import OpenAIResponses

ALIAS = "gw-model"


@dataclass(frozen=True)
class RouteKind:
    simulator: type
    keys: dict  # Of the profile.
    options: dict = field(default_factory=dict)  # Of the simulator.
    model: str | None = None


ROUTES = {
    "gigachat-v1": RouteKind(GigaChat, {"provider_kind": "gigachat", "api_mode": "v1"}, model="GigaChat-3-Ultra"),
    "gigachat-v2": RouteKind(GigaChat, {"provider_kind": "gigachat", "api_mode": "v2"}, model="GigaChat-3-Ultra"),
    "openai-chat": RouteKind(OpenAIChat, {"provider_kind": "openai_compatible", "dialect": "openai"}),
    "openai-responses": RouteKind(OpenAIResponses, {"provider_kind": "openai_responses"}),
    "anthropic": RouteKind(Anthropic, {"provider_kind": "anthropic"}),
    "gemini": RouteKind(Gemini, {"provider_kind": "gemini"}),
}


class Lab(ExitStack):
    """Starts simulators and gateways, and stops them when the test ends."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._usual = {"GATEWAY_DATA_DIR": str(folder / "data"), "GATEWAY_USAGE_LOG": "false"}
        self._keys = {}
        self._files = 0

    def gateway(self, variables, **defaults):
        return self.enter_context(Gateway({**self._usual, **variables}, **defaults))

    def built_in(self, variables=None, *, prefix="/v1", model=GigaChat.model, **simulator):
        """The built-in route, with no file. Gives the simulator and the gateway, once that has its list of models."""
        sim = self.enter_context(GigaChat(**simulator))
        variables = {**sim.env(), "GIGACHAT_RETRY_BACKOFF_FACTOR": "0.001", **(variables or {})}
        gateway = self.gateway(variables, prefix=prefix, model=model)
        gateway.run(gateway.pipeline.routes.all[0].inventory.attempted.wait())
        return sim, gateway

    def profile(self, route, *, alias=ALIAS, model=None, profile=None, model_keys=None, **simulator):
        """Starts a route's simulator. Gives it, and the keys of a profile that leads to it."""
        kind = ROUTES[route]
        keys = {**kind.keys, **(profile or {})}
        dialect = {"dialect": keys["dialect"]} if keys.get("dialect") else {}
        sim = self.enter_context(kind.simulator(**{**kind.options, **dialect, **simulator}))
        variable = f"KEY_{len(self._keys)}"
        self._keys[variable] = sim.key
        return sim, {
            "profile_id": f"{route}-{len(self._keys)}",
            "base_url": sim.base_url,
            "allow_loopback": True,
            "credential_env": variable,
            "retry_backoff": 0.001,
            "models": [
                {"public_alias": alias, "upstream_model": model or kind.model or sim.model, **(model_keys or {})}
            ],
            **({"auth_url": sim.auth_url} if isinstance(sim, GigaChat) else {}),
            **keys,
        }

    def variables(self, *profiles, **top_level):
        """Writes a profile file, and gives the environment that serves it."""
        self._files += 1
        file = self.folder / f"profiles-{self._files}.yaml"
        file.write_text(
            yaml.safe_dump({"schema_version": "gateway.profiles.v1", "profiles": list(profiles), **top_level})
        )
        return {"GATEWAY_CONFIG": str(file), **self._usual, **self._keys}

    def site(self, route, variables=None, **options):
        """One route behind the alias `gw-model`. Gives the simulator and the gateway. Takes what `profile` takes."""
        sim, profile = self.profile(route, **options)
        return sim, self.gateway({**self.variables(profile), **(variables or {})}, model=options.get("alias", ALIAS))
