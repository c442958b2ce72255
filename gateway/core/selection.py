"""`Selection`: the profile and model chosen for a request. It is made once, before any provider call."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct

from gateway.core.profile import ApiMode, Feature, Model, ModelInfo, Profile, Support, SupportStatus, Trait

T = TypeVar("T", bound=Struct)


class HandlerKind(StrEnum):
    NATIVE_GIGACHAT = "native_gigachat"
    NORMALIZED_BRIDGE = "normalized_bridge"


class Selection(Struct, frozen=True, kw_only=True):
    profile: Profile
    model: Model
    api_mode: ApiMode | None
    handler: HandlerKind
    revision: str  # The revision of the configuration that it was made from.
    origin: bytes  # Provider state with this origin may be sent back on this route.
    context_window: int
    output_limit: int | None
    reasoning_levels: tuple[str, ...]
    capabilities: Mapping[Feature, Support]
    traits: Mapping[str, Trait]  # By name, for code that serves every provider.
    typed_traits: Struct  # The same values in the provider's own `Traits` struct.
    listed_info: ModelInfo | None = None  # The part of the above that came from the server's list of models.
    pool: str | None = None  # The alias of the pool that the client named. `model` is then one of its members.

    @property
    def alias(self) -> str:
        """The name that clients use."""
        return self.pool or self.model.alias

    def traits_as(self, traits_type: type[T]) -> T:
        assert isinstance(self.typed_traits, traits_type)
        return self.typed_traits

    @property
    def status(self) -> SupportStatus:
        """The support status. A profile can lower it, but cannot raise it."""
        uses_bridge = self.handler is HandlerKind.NORMALIZED_BRIDGE
        return (
            SupportStatus.TECHNICAL_PREVIEW
            if uses_bridge and self.model.status is SupportStatus.STABLE
            else self.model.status
        )

    def can(self, feature: Feature) -> bool:
        return self.model.policy.allows(self.capabilities[feature])
