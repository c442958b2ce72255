"""`Provider`: all that the rest of the gateway knows of one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from gateway.core.errors import GatewayError
from gateway.core.plan import Outbound
from gateway.core.profile import ApiMode, Facts, Profile
from gateway.core.selection import Selection
from gateway.providers.draft import Draft
from gateway.providers.lowering.conversation import Conversation
from gateway.providers.lowering.media import MediaRules
from gateway.providers.lowering.names import NameRules
from gateway.providers.reader import Reader, parse_reply
from gateway.providers.symptoms import Rejection, Symptom, diagnose


class Known(Struct, frozen=True):
    """A row of a table of known models. Every row that matches applies, a later one over an earlier one."""

    pattern: str  # A glob, or a name as the provider spells it. Letter case does not matter.
    facts: Facts
    variant: str | None = None  # Only for this API mode or dialect.

    def matches(self, profile: Profile, model: str, api_mode: ApiMode | None) -> bool:
        return self.variant in (None, api_mode, profile.dialect) and fnmatchcase(model.lower(), self.pattern.lower())


class _Listed(Struct):
    id: str
    type: str = "model"


class _ModelList(Struct):
    data: list[_Listed]


class Provider(ABC):
    title: str  # As messages name it.
    base_url: str  # The vendor's own.
    dialects: Mapping[str, str | None] = {}  # Where one kind has many servers: each one's own base URL, if it has one.
    known_models: Sequence[Known]
    names: NameRules
    symptoms: Sequence[Symptom] = ()

    @abstractmethod
    def options(self, selection: Selection) -> frozenset[str]:
        """The fields of `Options` that `encode` sees to. Admission settles the others."""

    @abstractmethod
    def media(self, selection: Selection) -> MediaRules: ...

    @abstractmethod
    def encode(self, conversation: Conversation, draft: Draft) -> Outbound:
        """Asks for a stream. All that it ignores or weakens goes through `draft.apply`."""

    @abstractmethod
    def reader(self, selection: Selection, outbound: Outbound) -> Reader: ...

    def replays_steps(self, state: bytes) -> bool:
        """Whether this state holds the hosted steps just before it, which then need no retelling."""
        return False

    def headers(self, credential: str | None) -> dict[str, str]:
        """What every request to this provider carries."""
        return {"authorization": f"Bearer {credential}"} if credential else {}

    def explain(self, rejection: Rejection) -> GatewayError:
        return diagnose(self.title, rejection, self.symptoms)

    def models_url(self, profile: Profile) -> str:
        return f"{profile.base_url}/models"

    def read_models(self, body: bytes) -> list[str]:
        """The names of the chat models in the provider's list."""
        return [model.id for model in parse_reply(body, _ModelList).data if model.type in ("model", "chat")]
