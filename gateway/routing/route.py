"""`Route`: a profile that is being served, with its models, their capabilities and its handler."""

import functools
from types import MappingProxyType

import msgspec

from gateway.core.context import RequestContext
from gateway.core.envelope import hash_origin
from gateway.core.environment import Environment
from gateway.core.profile import ApiMode, Feature, Model, ModelInfo, Profile, ProviderKind, Support, Trait
from gateway.core.selection import Selection
from gateway.handlers.base import Handler
from gateway.handlers.native_gigachat import NativeGigaChat
from gateway.handlers.normalized_bridge import NormalizedBridge
from gateway.routing.inventory import Inventory
from gateway.routing.rejected_parts import RejectedParts
from gateway.routing.tool_history_formats import AcceptedFormats
from gateway.transport.base import WrapTransport
from gateway.transport.concurrency import ConcurrencyLimiter

_FALLBACK_WINDOW = 128_000


class Route:
    def __init__(
        self, profile: Profile, environment: Environment, revision: str, wrap_transport: WrapTransport | None
    ) -> None:
        native = profile.kind is ProviderKind.GIGACHAT
        self.profile = profile
        self.handler: Handler = (NativeGigaChat if native else NormalizedBridge)(profile, environment, wrap_transport)
        # After GigaChat rejects one state id it would reject more, so that conversation is then sent with no state.
        self.rejected_parts = RejectedParts(drop_all_state=native)
        self.tool_history_formats: AcceptedFormats = {}
        self.resting_until: dict[str, float] = {}  # For pool members that failed, by alias. See `ModelPool`.
        self.in_flight: dict[int, RequestContext] = {}  # By identity: a background job shares its request's id.
        self._revision = revision
        self._credential_values = _credential_values(profile, environment)
        self._cached_select = functools.lru_cache(maxsize=256)(self._build_selection)
        self.inventory = Inventory(self.handler, self._cached_select.cache_clear)

    def select(self, alias: str, url_api_mode: ApiMode | None) -> Selection:
        return self._cached_select(alias, url_api_mode)

    def track(self, context: RequestContext) -> None:
        self.in_flight[id(context)] = context
        context.on_end.append(self._untrack)
        if (
            (selection := context.selection)
            and selection.profile is self.profile
            and self._is_known_model(selection.model)
        ):
            context.model = selection.model.upstream

    def matches_config(self, profile: Profile, environment: Environment) -> bool:
        return profile == self.profile and _credential_values(profile, environment) == self._credential_values

    def set_revision(self, revision: str) -> None:
        self._revision = revision
        self._cached_select.cache_clear()

    def take_over_queues(self, old: "Route") -> None:
        """Takes over the queues of a route to the same account, so that the requests of both count together."""
        handler, requests = self.handler, list(old.in_flight.values())
        if handler.queue:
            handler.queue = _take_over_queue(old.handler.queue, handler.queue, requests)
        for alias, queue in handler.model_queues.items():
            alias_requests = [each for each in requests if each.selection and each.selection.model.alias == alias]
            handler.model_queues[alias] = _take_over_queue(old.handler.model_queues.get(alias), queue, alias_requests)
        if self.inventory.needs_list:
            self.inventory.listed = old.inventory.listed

    def _untrack(self, context: RequestContext) -> None:
        self.in_flight.pop(id(context), None)

    def _is_known_model(self, model: Model) -> bool:
        """Only a known name goes into logs and metrics, because a client can send any text as the model."""
        name, inventory = model.upstream, self.inventory
        if model.alias in inventory.declared or name == self.profile.default_model or name in (inventory.listed or ()):
            return True
        return any(row.pattern == name for row in self.handler.provider.known_models)

    def _build_selection(self, alias: str, url_api_mode: ApiMode | None) -> Selection:
        profile = self.profile
        model = self.inventory.model(alias)
        api_mode = None
        if profile.kind is ProviderKind.GIGACHAT:
            api_mode = profile.gigachat.api_mode or url_api_mode or profile.gigachat.default_api_mode
        known = self.handler.provider.known_models
        known_name = model.behaves_like or model.upstream.removeprefix(profile.vendor_prefix)
        listed_info = self.inventory.listed_info(model.upstream)
        info = _merge_model_info(
            [row.info for row in known if row.matches(profile, known_name, api_mode)]
            + [profile.model_info, listed_info, model.info]
        )
        return Selection(
            profile=profile,
            model=model,
            api_mode=api_mode,
            handler=self.handler.kind,
            revision=self._revision,
            origin=hash_origin(profile.id, profile.base_url, model.upstream, api_mode or ""),
            context_window=info.context_window or _FALLBACK_WINDOW,
            output_limit=info.output_limit,
            reasoning_levels=info.reasoning_levels or (),
            capabilities=info.capabilities,
            traits=info.traits,
            typed_traits=msgspec.convert(info.traits, self.handler.provider.traits),
            listed_info=listed_info,
        )


def _credential_values(profile: Profile, environment: Environment) -> list[str | None]:
    return [environment.text(name) for name in profile.credential_variables()]


def _take_over_queue(
    old: ConcurrencyLimiter | None, new: ConcurrencyLimiter, requests: list[RequestContext]
) -> ConcurrencyLimiter:
    if old:
        old.resize(new.slots)
        return old
    for context in requests:
        new.add_running_request()
        context.on_end.append(lambda _: new.release())
    return new


def _merge_model_info(layers: list[ModelInfo]) -> ModelInfo:
    window = limit = levels = None
    capabilities = dict.fromkeys(Feature, Support.UNSUPPORTED) | {Feature.CHAT: Support.SUPPORTED}
    traits: dict[str, Trait] = {}
    for info in layers:
        window, limit = info.context_window or window, info.output_limit or limit
        levels = levels if info.reasoning_levels is None else info.reasoning_levels
        capabilities |= info.capabilities
        traits |= info.traits
    return ModelInfo(
        context_window=window,
        output_limit=limit,
        reasoning_levels=levels,
        capabilities=MappingProxyType(capabilities),
        traits=MappingProxyType(traits),
    )
