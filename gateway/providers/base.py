"""`Provider`: all that the rest of the gateway knows of one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from gateway.core.embeddings import EmbeddingRequest, Embeddings
from gateway.core.errors import GatewayError, unsupported
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import ApiMode, ModelInfo, Profile
from gateway.core.selection import Selection
from gateway.providers.errors import ErrorPattern, ErrorResponse, match_error
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.normalize.hosted_options import HostedRules
from gateway.providers.normalize.media import MediaRules
from gateway.providers.normalize.names import NameRules
from gateway.providers.plan_builder import PlanBuilder
from gateway.providers.reader import Reader, parse_reply


class KnownModel(Struct, frozen=True):
    """A row of a table of known models. Every row that matches applies, a later one over an earlier one."""

    pattern: str  # A glob, or a name as the provider spells it. Letter case does not matter.
    facts: ModelInfo
    variant: str | None = None  # Only for this API mode or dialect.

    def matches(self, profile: Profile, model: str, api_mode: ApiMode | None) -> bool:
        return self.variant in (None, api_mode, profile.dialect) and fnmatchcase(model.lower(), self.pattern.lower())


class _Listed(Struct):
    id: str
    type: str = "model"


class _ModelList(Struct):
    data: list[_Listed]


class _Count(Struct):
    input_tokens: int


class _Spent(Struct):
    prompt_tokens: int | None = None


class _Vector(Struct):
    embedding: list[float]
    index: int = 0
    usage: _Spent | None = None


class _Vectors(Struct):
    data: list[_Vector]
    usage: _Spent | None = None


class Provider(ABC):
    display_name: str  # As messages name it.
    base_url: str  # The vendor's own.
    dialects: Mapping[str, str | None] = {}  # Where one kind has many servers: each one's own base URL, if it has one.
    known_models: Sequence[KnownModel]
    traits: type[Struct]  # The quirks that a profile may override on a model, with the values that each takes.
    names: NameRules
    error_patterns: Sequence[ErrorPattern] = ()

    @abstractmethod
    def options(self, selection: Selection) -> frozenset[str]:
        """The fields of `Options` that `encode` sees to. Admission settles the others."""

    @abstractmethod
    def media(self, selection: Selection) -> MediaRules: ...

    @abstractmethod
    def encode(self, conversation: Conversation, builder: PlanBuilder) -> UpstreamRequest:
        """Asks for a stream. All that it ignores or weakens goes through `builder.apply`."""

    @abstractmethod
    def reader(self, selection: Selection, upstream_request: UpstreamRequest) -> Reader: ...

    def hosted(self, selection: Selection) -> HostedRules:
        """The hosted tools that `encode` can send. Admission withholds or refuses the others."""
        return HostedRules()

    def replays_hosted_runs(self, state: bytes) -> bool:
        """Whether this state stands for the hosted steps before it in its turn, which then need no retelling."""
        return False

    def headers(self, credential: str | None) -> dict[str, str]:
        """What every request to this provider carries."""
        return {"authorization": f"Bearer {credential}"} if credential else {}

    def map_error(self, response: ErrorResponse) -> GatewayError:
        return match_error(self.display_name, response, self.error_patterns)

    def models_url(self, profile: Profile) -> str:
        return f"{profile.base_url}/models"

    def read_models(self, body: bytes) -> list[str]:
        """The names of the models that chat or embed, in the provider's list."""
        return [model.id for model in parse_reply(body, _ModelList).data if model.type in ("model", "chat", "embedder")]

    # A provider has the next two pairs if its table of known models grants the feature.

    def count_request(self, upstream_request: UpstreamRequest, builder: PlanBuilder) -> UpstreamRequest:
        """The request that counts the input tokens of `outbound`."""
        raise unsupported("model", f"{self.display_name} cannot count tokens, and the gateway never estimates them.")

    def read_count(self, body: bytes) -> int:
        return parse_reply(body, _Count).input_tokens

    def embedding_request(self, request: EmbeddingRequest, builder: PlanBuilder) -> UpstreamRequest:
        raise unsupported("model", f"{self.display_name} makes no embeddings.")

    def read_embeddings(self, body: bytes) -> Embeddings:
        """In OpenAI's shape, or with the usage on each item."""
        reply = parse_reply(body, _Vectors)
        usages = [reply.usage] if reply.usage else [item.usage for item in reply.data]
        counts = [usage.prompt_tokens for usage in usages if usage and usage.prompt_tokens is not None]
        vectors = [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
        return Embeddings(vectors, sum(counts) if len(counts) == len(usages) else None)
