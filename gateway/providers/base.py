"""`Provider`: the interface that the rest of the gateway uses for every provider."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from gateway.core.embeddings import EmbeddingRequest, Embeddings
from gateway.core.errors import GatewayError, unsupported
from gateway.core.plan import Fetch, UpstreamRequest
from gateway.core.profile import ApiMode, ModelInfo, Profile
from gateway.core.selection import Selection
from gateway.providers.errors import ErrorPattern, ErrorResponse, build_error_from_patterns
from gateway.providers.model_list import ModelList, context_window_of, parse_model_entries
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.normalize.hosted_options import HostedRules
from gateway.providers.normalize.media import MediaRules
from gateway.providers.normalize.names import NameRules
from gateway.providers.planning_state import PlanningState
from gateway.providers.reader import Reader, parse_reply


class KnownModel(Struct, frozen=True):
    """A row in a table of known models. All matching rows apply, and a later row overrides an earlier one."""

    pattern: str  # A glob, or a name as the provider spells it. Letter case does not matter.
    info: ModelInfo
    variant: str | None = None  # Only for this API mode or dialect.

    def matches(self, profile: Profile, model: str, api_mode: ApiMode | None) -> bool:
        return self.variant in (None, api_mode, profile.dialect) and fnmatchcase(model.lower(), self.pattern.lower())

    def describes(self, model: str) -> bool:
        """Whether the row is about this model or its vendor, and not about any model at all."""
        pattern = f"{self.variant}-*" if self.pattern == "*" and self.variant else self.pattern
        return pattern != "*" and fnmatchcase(model.lower(), pattern.lower())


class _TokenCount(Struct):
    input_tokens: int


class _EmbeddingUsage(Struct):
    prompt_tokens: int | None = None


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0
    usage: _EmbeddingUsage | None = None


class _EmbeddingList(Struct):
    data: list[_Embedding]
    usage: _EmbeddingUsage | None = None


class Provider(ABC):
    display_name: str  # The name used in error messages.
    base_url: str  # The vendor's public API.
    dialects: Mapping[str, str | None] = {}  # For an API with many vendors: each dialect's default base URL, if any.
    known_models: Sequence[KnownModel]
    traits: type[Struct]  # The model traits that a profile may override, and their allowed values.
    names: NameRules
    headers: Mapping[str, str] = {}  # Sent with every request.
    key_header = "authorization"  # The header that carries the API key, and the text before the key.
    key_prefix = "Bearer "
    error_patterns: Sequence[ErrorPattern] = ()

    @abstractmethod
    def supported_options(self, selection: Selection) -> frozenset[str]:
        """The fields of `Options` that `encode` handles. Admission ignores or refuses the others."""

    @abstractmethod
    def media_rules(self, selection: Selection) -> MediaRules: ...

    @abstractmethod
    def encode(self, conversation: Conversation, planning: PlanningState) -> UpstreamRequest:
        """Builds a streaming request. Reports everything that it ignores or weakens with `planning.apply_rule`."""

    @abstractmethod
    def create_reader(self, selection: Selection, upstream_request: UpstreamRequest) -> Reader: ...

    def hosted_rules(self, selection: Selection) -> HostedRules:
        """The hosted tools that `encode` can send. Admission withholds or refuses the others."""
        return HostedRules()

    def state_includes_hosted_runs(self, state: bytes) -> bool:
        """Whether this state includes the turn's earlier hosted tool runs, so that they need not be sent as text."""
        return False

    def map_error(self, response: ErrorResponse) -> GatewayError:
        return build_error_from_patterns(self.display_name, response, self.error_patterns)

    def models_url(self, profile: Profile) -> str:
        return f"{profile.base_url}/models"

    def read_models(self, body: bytes) -> ModelList:
        """The chat and embedding models in the provider's model list, with what the list says about each."""
        return {
            name: ModelInfo(context_window=context_window_of(entry))
            for name, entry in parse_model_entries(body).items()
        }

    async def list_models(self, profile: Profile, fetch: Fetch, previous: ModelList) -> ModelList:
        """`previous` is the last result, for a server that does not always tell everything."""
        return self.read_models(await fetch(self.models_url(profile), None))

    def is_local_server(self, profile: Profile) -> bool:
        """Whether the server's own settings decide a model's window, so that no table can know it."""
        return False

    # A provider implements token counts and embeddings if its table of known models lists the feature.

    def build_count_request(self, upstream_request: UpstreamRequest, planning: PlanningState) -> UpstreamRequest:
        """The request that counts the input tokens of `upstream_request`."""
        raise unsupported(
            "model",
            f"{self.display_name} cannot count tokens, and the gateway never estimates them. Choose another model.",
        )

    def read_token_count(self, body: bytes) -> int:
        return parse_reply(body, _TokenCount).input_tokens

    embeds_by_task = False  # Whether `build_embedding_request` sends a task type and titles.

    def build_embedding_request(self, request: EmbeddingRequest, planning: PlanningState) -> UpstreamRequest:
        raise unsupported("model", f"{self.display_name} does not support embeddings. Choose another model.")

    def read_embeddings(self, body: bytes) -> Embeddings:
        """Reads a reply in OpenAI's format. The usage may also be given on each item."""
        reply = parse_reply(body, _EmbeddingList)
        usages = [reply.usage] if reply.usage else [item.usage for item in reply.data]
        counts = [usage.prompt_tokens for usage in usages if usage and usage.prompt_tokens is not None]
        vectors = [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
        return Embeddings(vectors, sum(counts) if len(counts) == len(usages) else None)
