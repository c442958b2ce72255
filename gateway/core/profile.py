"""`Profile`: one account at one provider, as configured. It holds the names of secret variables, not their values."""

from collections.abc import Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import Any, Literal

from msgspec import Struct

ApiMode = Literal["v1", "v2"]
Trait = str | int | bool | None


class ProviderKind(StrEnum):
    GIGACHAT = "gigachat"
    OPENAI_COMPATIBLE = "openai_compatible"
    OPENAI_RESPONSES = "openai_responses"
    ANTHROPIC = "anthropic"
    GEMINI = "gemini"


class Feature(StrEnum):
    """What a route may or may not be able to do. A hosted tool's feature has that tool's name."""

    CHAT = "chat"
    FUNCTIONS = "functions"
    PARALLEL_CALLS = "parallel_calls"
    REASONING = "reasoning"
    JSON_OUTPUT = "json_output"
    JSON_OUTPUT_WITH_TOOLS = "json_output_with_tools"
    IMAGE = "image"
    DOCUMENT = "document"
    AUDIO = "audio"
    WEB_SEARCH = "web_search"
    CODE_INTERPRETER = "code_interpreter"
    IMAGE_GENERATION = "image_generation"
    PAGE_READING = "url_content_extraction"
    MODEL_3D = "model_3d_generate"
    HOSTED_WITH_FUNCTIONS = "hosted_with_functions"
    TOKEN_COUNT = "token_count"
    EMBEDDINGS = "embeddings"


class Support(StrEnum):
    SUPPORTED = "supported"
    UNSUPPORTED = "unsupported"
    UNKNOWN = "unknown"


class NetworkPolicy(StrEnum):
    """Which addresses a profile may connect to."""

    PUBLIC = "public"
    LOOPBACK = "loopback"
    PRIVATE = "private"
    TRUSTED = "trusted"  # For the built-in route: any address that the operator's variables name.


class SupportStatus(StrEnum):
    STABLE = "stable"
    TECHNICAL_PREVIEW = "technical_preview"
    BLOCKED = "blocked"


class ModelInfo(Struct, frozen=True, kw_only=True):
    """Facts about a model. The built-in tables and the profile each give some; a later source overrides."""

    context_window: int | None = None
    output_limit: int | None = None
    reasoning_levels: tuple[str, ...] | None = None
    capabilities: Mapping[Feature, Support] = MappingProxyType({})
    traits: Mapping[str, Trait] = MappingProxyType({})  # Model details that only its provider's code reads.


class Policy(Struct, frozen=True, kw_only=True):
    on_loss: Literal["adjust", "reject"] = "adjust"
    on_unknown: Literal["attempt", "reject"] = "attempt"
    recover_replies: bool = True
    validate_tool_calls: bool = False
    max_calls: int | None = None  # The most tool calls in one reply. Applies only if calls are validated.

    def allows(self, support: str) -> bool:
        """Whether a request may use a feature that has this level of support."""
        return support == Support.SUPPORTED or (support == Support.UNKNOWN and self.on_unknown == "attempt")


class Prices(Struct, frozen=True):
    """Prices per million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None


class Model(Struct, frozen=True, kw_only=True):
    alias: str
    upstream: str
    behaves_like: str | None = None  # The known model that this one is, if the provider gives it another name.
    info: ModelInfo = ModelInfo()
    policy: Policy = Policy()
    timeout: float | None = None
    concurrency: int | None = None
    prices: Prices | None = None
    status: SupportStatus = SupportStatus.STABLE  # The highest status that the operator allows.
    deprecated: bool = False
    extra_body: Mapping[str, Any] = MappingProxyType({})  # Merged over the profile's.


class ExtraHeader(Struct, frozen=True):
    """A header for every request to the provider's API. Its value is `text`, and then the secret in `variable`."""

    name: str  # In lower case.
    text: str
    variable: str | None = None


class Tls(Struct, frozen=True, kw_only=True):
    verify: bool = True
    bundled_root: bool = False  # Without `ca_file`, also trust the Russian Trusted Root CA for GigaChat's own hosts.
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password_env: str | None = None


class Retries(Struct, frozen=True, kw_only=True):
    times: int = 2
    backoff: float = 0.5


# For each API mode, the key that says how past tool calls are written, and its values in the order to try them.
TOOL_HISTORY_FORMATS: dict[ApiMode, tuple[str, tuple[str, str]]] = {
    "v1": ("content_beside_call", ("null", "empty")),
    "v2": ("result_role", ("tool", "function")),
}


class GigaChatAccount(Struct, frozen=True, kw_only=True):
    auth_url: str = "https://ngw.devices.sberbank.ru:9443/api/v2/oauth"
    scope: str = "GIGACHAT_API_PERS"
    access_token_env: str | None = None
    user_env: str | None = None
    password_env: str | None = None
    renew_before: float = 300.0
    api_mode: ApiMode | None = None  # Overrides the URL path's prefix.
    default_api_mode: ApiMode = "v1"  # For a URL path with no prefix.
    profanity_check: bool | None = None
    default_max_tokens: int | None = None
    default_effort: str | None = None
    reasoning: bool = True  # If false, the reasoning effort is never sent.
    flags: tuple[str, ...] = ()
    # Reports about live servers disagree on these three. With None, the gateway finds the form that works.
    content_beside_call: Literal["null", "empty"] | None = None
    replay_state_id: bool = True
    result_role: Literal["tool", "function"] | None = None


class Profile(Struct, frozen=True, kw_only=True):
    id: str
    kind: ProviderKind
    base_url: str  # Without its query.
    query: str = ""  # Added to every URL, such as Azure's `api-version=...`.
    dialect: str | None = None  # The vendor of the server, if this kind has several.
    credential_env: str | None = None
    network: NetworkPolicy = NetworkPolicy.PUBLIC
    tls: Tls = Tls()
    timeout: float = 280.0  # Seconds without data. GigaChat can stall for two minutes; Codex gives up after five.
    retries: Retries = Retries()
    concurrency: int | None = None
    policy: Policy = Policy()
    models: tuple[Model, ...] = ()
    dynamic: bool = False  # Also serve every model that the provider lists.
    model_prefix: str = ""  # The text before each such model's name, such as `anthropic/`.
    # With a `partial` list, a name that is not in it is sent too. An `unused` list does not name what can be called.
    model_list: Literal["complete", "partial", "unused"] = "complete"
    default_model: str | None = None
    embeddings_model: str | None = None  # The default model of `/embeddings`.
    pass_model: bool = True  # If false, every model name selects the default model.
    extra_body: Mapping[str, Any] = MappingProxyType({})  # Merged into the body of every generation request.
    extra_headers: tuple[ExtraHeader, ...] = ()
    gigachat: GigaChatAccount = GigaChatAccount()
    # Only a preset sets the rest.
    preset: str | None = None
    key_header: tuple[str, str] | None = None  # The key's header and the text before the key, if not the API's own.
    vendor_prefix: str = ""  # Without it, a model's name is the one in the tables of known models.
    model_info: ModelInfo = ModelInfo()  # Applies to all the profile's models, and overrides those tables.

    @property
    def server_url(self) -> str:
        """Where a local server has its own endpoints."""
        return self.base_url.removesuffix("/v1")

    def credential_variables(self) -> list[str]:
        """The names of the variables that hold this profile's secrets and its user name."""
        account = self.gigachat
        names = (self.credential_env, account.access_token_env, account.user_env, account.password_env)
        in_headers = (header.variable for header in self.extra_headers)
        return [name for name in (*names, self.tls.key_password_env, *in_headers) if name]

    def secret_variables(self) -> list[str]:
        return [name for name in self.credential_variables() if name != self.gigachat.user_env]


class Pool(Struct, frozen=True):
    """One alias for several models that the operator declares equal."""

    alias: str
    members: tuple[str, ...]  # Their own aliases.
    rest_seconds: float


class Configuration(Struct, frozen=True):
    profiles: list[Profile]
    pools: list[Pool]
