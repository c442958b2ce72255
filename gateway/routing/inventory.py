"""`Inventory`: the models of one profile. It joins those that the profile declares with those that the server lists."""

import asyncio
from collections.abc import Callable

from gateway.core.errors import GatewayError
from gateway.core.profile import Model, ModelInfo
from gateway.handlers.base import Handler
from gateway.providers.model_list import ModelList
from gateway.telemetry.log import log

REFRESH_INTERVAL = 600.0
LOCAL_REFRESH_INTERVAL = 60.0  # People often restart a local server with another model or window.
RETRY_INTERVAL = 30.0


class Inventory:
    def __init__(self, handler: Handler, on_change: Callable[[], None]) -> None:
        self.listed: ModelList | None = None  # The provider's own list, as last seen.
        self.attempted = asyncio.Event()  # Set after the first try to get it, even if that failed.
        self.declared = {model.alias: model for model in handler.profile.models}
        self._handler = handler
        self._profile = profile = handler.profile
        self._on_change = on_change
        self.is_local = handler.provider.is_local_server(profile)
        # A static profile needs the list too if only the server knows the window.
        self.needs_list = profile.model_list != "unused" and (profile.dynamic or self.is_local)

    def aliases(self) -> list[str]:
        profile = self._profile
        if not profile.dynamic:
            return list(self.declared)
        default = [profile.default_model] if profile.default_model else []
        if self.listed is not None:
            listed = [profile.model_prefix + name for name in self.listed]
            return list(dict.fromkeys([*self.declared, *filter(self.serves, default), *listed]))
        # A client that starts before GigaChat's list has arrived still gets the models that the gateway knows.
        known = () if profile.model_prefix else self._handler.provider.known_models
        return list(
            dict.fromkeys([*self.declared, *default, *(row.pattern for row in known if "*" not in row.pattern)])
        )

    def model(self, alias: str) -> Model:
        profile = self._profile
        upstream = alias.removeprefix(profile.model_prefix) if profile.pass_model else profile.default_model or alias
        return self.declared.get(alias) or Model(alias=alias, upstream=upstream, policy=profile.policy)

    def serves(self, alias: str) -> bool:
        """Whether a dynamic profile accepts this name. If it has no complete list, the provider checks the name."""
        profile, name = self._profile, alias.removeprefix(self._profile.model_prefix)
        if not (profile.dynamic and name and alias.startswith(profile.model_prefix)):
            return False
        return self.listed is None or name in self.listed or profile.model_list != "complete" or not profile.pass_model

    def listed_info(self, upstream: str) -> ModelInfo:
        listed = self.listed or {}
        if upstream in listed:
            return listed[upstream]
        first = next(iter(listed.values()), ModelInfo())
        if len(listed) == 1 and first.traits.get("request_check") == "llamacpp":
            return first  # It answers to any name with its one model.
        return ModelInfo(traits=first.traits)  # The traits in a list describe the server, so they hold for any name.

    async def refresh(self) -> ModelList:
        """Asks the provider for its models. An empty answer does not replace an earlier list."""
        models = await self._handler.list_models(self.listed or {})
        if models and models != self.listed and self._profile.model_list != "unused":
            self.listed = models
            self._on_change()
        return models

    async def refresh_regularly(self) -> None:
        last_error = None
        while not self._handler.auth.missing_credential_message():
            try:
                await self.refresh()
                delay, last_error = LOCAL_REFRESH_INTERVAL if self.is_local else REFRESH_INTERVAL, None
            except GatewayError as error:
                if error.code is not last_error:
                    log.warning("The models of %s could not be listed: %s", self._profile.id, error.message)
                # A 424 needs the operator. Frequent failed logins could also lock the account.
                delay, last_error = REFRESH_INTERVAL if error.status == 424 else RETRY_INTERVAL, error.code
            self.attempted.set()
            await asyncio.sleep(delay)
        self.attempted.set()
