"""`Route`: a profile at work. It knows the profile's models and what each can do, and has its one handler."""

import asyncio
import functools
from types import MappingProxyType

import msgspec

from gateway.core.context import RequestContext
from gateway.core.envelope import origin_of
from gateway.core.environment import Environment
from gateway.core.errors import GatewayError
from gateway.core.profile import ApiMode, Feature, Model, ModelInfo, Profile, ProviderKind, Support, Trait
from gateway.core.selection import Selection
from gateway.handlers.base import Handler
from gateway.handlers.native_gigachat import NativeGigaChat
from gateway.handlers.normalized_bridge import NormalizedBridge
from gateway.routing.rejected_parts import RejectedParts
from gateway.telemetry.log import log
from gateway.transport.base import WrapTransport
from gateway.transport.concurrency import ConcurrencyLimiter

REFRESH_EVERY = 600.0
RETRY_EVERY = 30.0
_FALLBACK_WINDOW = 128_000


class Route:
    def __init__(
        self, profile: Profile, environment: Environment, revision: str, wrap_transport: WrapTransport | None
    ) -> None:
        native = profile.kind is ProviderKind.GIGACHAT
        self.profile = profile
        self.handler: Handler = (NativeGigaChat if native else NormalizedBridge)(profile, environment, wrap_transport)
        # A state id that GigaChat refused once would be followed by more, so such a conversation sends none again.
        self.rejected_parts = RejectedParts(drop_all_state=native)
        self.upstream_models: list[str] | None = None  # The provider's own list, as last seen.
        self.asked_for_list = asyncio.Event()
        self.in_flight: dict[int, RequestContext] = {}  # By identity: a background job shares its request's id.
        self._revision = revision
        self._secrets = _secrets(profile, environment)
        self._models = {model.alias: model for model in profile.models}
        self._selection = functools.lru_cache(maxsize=256)(self._select)

    def aliases(self) -> list[str]:
        if not self.profile.dynamic:
            return list(self._models)
        default = [self.profile.default_model] if self.profile.default_model else []
        if self.upstream_models is None:
            # A client that starts before the list is in still gets the facts of the models that we know.
            known = [row.pattern for row in self.handler.provider.known_models if "*" not in row.pattern]
            return list(dict.fromkeys([*self._models, *default, *known]))
        return list(
            dict.fromkeys(
                [*self._models, *(name for name in default if name in self.upstream_models), *self.upstream_models]
            )
        )

    def lists(self, alias: str) -> bool:
        return self.profile.dynamic and alias in (self.upstream_models or ())

    def select(self, alias: str, prefix: ApiMode | None) -> Selection:
        return self._selection(alias, prefix)

    def track(self, context: RequestContext) -> None:
        self.in_flight[id(context)] = context
        context.on_end.append(self._let_go)
        if (
            (selection := context.selection)
            and selection.profile is self.profile
            and self._vouches_for(selection.model)
        ):
            context.model = selection.model.upstream

    def matches_config(self, profile: Profile, environment: Environment) -> bool:
        return profile == self.profile and _secrets(profile, environment) == self._secrets

    def set_revision(self, revision: str) -> None:
        self._revision = revision
        self._selection.cache_clear()

    def take_over_queues(self, old: "Route") -> None:
        """Takes over the queues of a route to the same account, so that the requests of both count together."""
        handler, requests = self.handler, list(old.in_flight.values())
        if handler.queue:
            handler.queue = _continued(old.handler.queue, handler.queue, requests)
        for alias, queue in handler.model_queues.items():
            its_own = [each for each in requests if each.selection and each.selection.model.alias == alias]
            handler.model_queues[alias] = _continued(old.handler.model_queues.get(alias), queue, its_own)
        if self.profile.dynamic:
            self.upstream_models = old.upstream_models

    async def keep_list_fresh(self) -> None:
        while not self.handler.auth.missing():
            try:
                self.upstream_models = await self.handler.list_models() or self.upstream_models
                pause = REFRESH_EVERY
            except GatewayError as error:
                log.warning("The models of %s could not be listed: %s", self.profile.id, error.message)
                pause = RETRY_EVERY
            self.asked_for_list.set()
            await asyncio.sleep(pause)
        self.asked_for_list.set()

    def _let_go(self, context: RequestContext) -> None:
        self.in_flight.pop(id(context), None)

    def _vouches_for(self, model: Model) -> bool:
        name = model.upstream
        if model.alias in self._models or name == self.profile.default_model or name in (self.upstream_models or ()):
            return True
        return any(row.pattern == name for row in self.handler.provider.known_models)

    def _select(self, alias: str, prefix: ApiMode | None) -> Selection:
        profile = self.profile
        upstream = alias if profile.pass_model else profile.default_model or alias
        model = self._models.get(alias) or Model(alias=alias, upstream=upstream, policy=profile.policy)
        api_mode = None
        if profile.kind is ProviderKind.GIGACHAT:
            api_mode = profile.gigachat.api_mode or prefix or profile.gigachat.default_api_mode
        known = self.handler.provider.known_models
        facts = _merged([row.facts for row in known if row.matches(profile, model.upstream, api_mode)] + [model.facts])
        return Selection(
            profile=profile,
            model=model,
            api_mode=api_mode,
            handler=self.handler.kind,
            revision=self._revision,
            origin=origin_of(profile.id, profile.base_url, model.upstream, api_mode or ""),
            context_window=facts.context_window or _FALLBACK_WINDOW,
            output_limit=facts.output_limit,
            reasoning_levels=facts.reasoning_levels or (),
            capabilities=facts.capabilities,
            traits=facts.traits,
            typed_traits=msgspec.convert(facts.traits, self.handler.provider.traits),
        )


def _secrets(profile: Profile, environment: Environment) -> list[str | None]:
    return [environment.text(name) for name in profile.credential_variables()]


def _continued(
    old: ConcurrencyLimiter | None, new: ConcurrencyLimiter, requests: list[RequestContext]
) -> ConcurrencyLimiter:
    if old:
        old.resize(new.slots)
        return old
    for context in requests:
        new.count_running()
        context.on_end.append(lambda _: new.release())
    return new


def _merged(layers: list[ModelInfo]) -> ModelInfo:
    window = limit = levels = None
    capabilities = dict.fromkeys(Feature, Support.UNSUPPORTED) | {Feature.CHAT: Support.SUPPORTED}
    traits: dict[str, Trait] = {}
    for facts in layers:
        window, limit = facts.context_window or window, facts.output_limit or limit
        levels = levels if facts.reasoning_levels is None else facts.reasoning_levels
        capabilities |= facts.capabilities
        traits |= facts.traits
    return ModelInfo(
        context_window=window,
        output_limit=limit,
        reasoning_levels=levels,
        capabilities=MappingProxyType(capabilities),
        traits=MappingProxyType(traits),
    )
