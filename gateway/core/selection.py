"""`Selection`: where one request goes. It is made once, before any provider is contacted, and never changes."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from gateway.core.profile import ApiMode, Feature, Model, Profile, Support, SupportStatus, Trait


class HandlerKind(StrEnum):
    NATIVE_GIGACHAT = "native_gigachat"
    NORMALIZED_BRIDGE = "normalized_bridge"


class Selection(Struct, frozen=True, kw_only=True):
    profile: Profile
    model: Model
    api_mode: ApiMode | None
    handler: HandlerKind
    revision: str  # Of the configuration that it was made from.
    origin: bytes  # Provider state with this origin may be replayed here.
    context_window: int
    output_limit: int | None
    reasoning_levels: tuple[str, ...]
    capabilities: Mapping[Feature, Support]
    traits: Mapping[str, Trait]

    @property
    def status(self) -> SupportStatus:
        """A profile can lower it, and cannot raise it."""
        on_the_bridge = self.handler is HandlerKind.NORMALIZED_BRIDGE
        return (
            SupportStatus.TECHNICAL_PREVIEW
            if on_the_bridge and self.model.status is SupportStatus.STABLE
            else self.model.status
        )

    def can(self, feature: Feature) -> bool:
        return self.model.policy.allows(self.capabilities[feature])
