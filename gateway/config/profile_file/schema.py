"""The keys of a profile file. They include all of gpt2giga's keys. The JSON Schema is generated from this file."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from gateway.core.profile import ApiMode, Feature, ProviderKind, Support, Trait

Name = Annotated[str, Meta(pattern=r"^[^\s\x00-\x1f\x7f]{1,256}$")]
Identifier = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,255}$")]
Variable = Annotated[str, Meta(pattern=r"^[A-Z_][A-Z0-9_]*$", description="A variable's name, never its value.")]
Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86400, description="Seconds.")]
Price = Annotated[float, Meta(ge=0, le=1e12)]


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class SharedOptions(Section, kw_only=True):
    """On a profile, these apply to all its models, and `concurrency` limits the whole account."""

    timeout: Seconds | None = None
    concurrency: Count | None = None
    on_loss: Literal["adjust", "reject"] | None = None
    on_unknown: Literal["attempt", "reject"] | None = None
    recover_replies: bool | None = None
    validate_tool_calls: bool | None = None
    max_calls: Count | None = None
    extra_body: dict[str, Any] = {}


class SecretHeader(Section, kw_only=True):
    """A header whose value is in a variable. `scheme`, such as `Bearer`, is written before the value."""

    env: Variable
    scheme: Name | None = None


class PriceSection(Section, kw_only=True):
    """Prices per million tokens. Use the same currency for all models."""

    input: Price
    output: Price
    cached_input: Price | None = None
    cache_write: Price | None = None


class ModelSection(SharedOptions, kw_only=True):
    """One alias. A known model needs only its names."""

    public_alias: Name
    upstream_model: Name | None = None
    behaves_like: Name | None = None
    context_window: Count | None = None
    output_limit: Count | None = None
    reasoning_levels: list[Name] | None = None
    capabilities: dict[Feature, Support | bool] = {}
    traits: dict[str, Trait] = {}
    prices: PriceSection | None = None
    enabled: bool = True
    deprecated: bool = False
    support_status: Literal["stable", "technical_preview", "blocked"] = "stable"
    capability_profile: str | None = None


class GigaChatSection(SharedOptions, kw_only=True):
    model_inventory: Literal["static", "dynamic"] | None = None
    scope: Literal["GIGACHAT_API_PERS", "GIGACHAT_API_B2B", "GIGACHAT_API_CORP"] | None = None
    auth_url: str | None = None
    api_mode: ApiMode | None = None
    access_token_env: Variable | None = None
    user_env: Variable | None = None
    password_env: Variable | None = None
    profanity_check: bool | None = None
    content_beside_call: Literal["null", "empty"] | None = None
    replay_state_id: bool | None = None
    result_role: Literal["tool", "function"] | None = None


class ProfileSection(GigaChatSection, kw_only=True):
    """One account at one provider."""

    profile_id: Identifier
    provider_kind: ProviderKind
    preset: Name | None = None  # With it, the two keys above are optional.
    dialect: Name | None = None
    base_url: str | None = None
    credential_env: Variable | None = None
    allow_loopback: bool = False
    network_policy_ref: str | None = None
    tls_policy_ref: str | None = None
    ca_bundle_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password_env: Variable | None = None
    max_retries: Annotated[int, Meta(ge=0, le=10)] | None = None
    retry_backoff: Seconds | None = None
    default_model: Name | None = None
    extra_headers: dict[str, str | int | bool | SecretHeader] = {}
    models: list[ModelSection] = []

    def variables(self) -> dict[str, str]:
        """The variable names that this profile gives, by profile key."""
        keys = ("credential_env", "access_token_env", "user_env", "password_env", "key_password_env")
        return {key: name for key in keys if (name := getattr(self, key))} | {
            f"extra_headers.{header}": value.env
            for header, value in self.extra_headers.items()
            if isinstance(value, SecretHeader)
        }


class PoolSection(Section, kw_only=True):
    """One alias for several equal models. `members` are aliases from the profiles."""

    public_alias: Name
    members: Annotated[list[Name], Meta(min_length=1, max_length=256)]
    rest_seconds: Seconds = 30


class ProfileFile(Section, kw_only=True):
    """A Responses Gateway profile file. Top-level keys that begin with `x-` are ignored. Use them for anchors."""

    schema_version: Literal["gateway.profiles.v1", "gpt2giga.provider-profiles.v1", "gpt2giga.provider-profiles.v2"] = (
        "gateway.profiles.v1"
    )
    profiles: Annotated[list[ProfileSection], Meta(min_length=1)]
    pools: list[PoolSection] = []


GIGACHAT_ONLY = tuple(
    key for key in GigaChatSection.__struct_fields__ if key not in (*SharedOptions.__struct_fields__, "model_inventory")
)
