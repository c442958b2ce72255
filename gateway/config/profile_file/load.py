"""Builds `Profile` values from a validated file, and makes the checks that involve several keys."""

import re
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.built_in import default_api_mode, default_concurrency, default_policy
from gateway.config.ignored import ACCOUNT_DEFAULTS
from gateway.config.presets import preset_network_policy, preset_profile
from gateway.config.profile_file.document import (
    INVALID_SCHEMA,
    KeyPath,
    ProfileDocument,
    ProfileError,
    did_you_mean_hint,
)
from gateway.config.profile_file.extras import read_extra_body, read_extra_headers, read_query
from gateway.config.profile_file.pools import read_pools
from gateway.config.profile_file.schema import GIGACHAT_ONLY, ModelSection, ProfileSection, SharedOptions
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import (
    Configuration,
    ExtraHeader,
    GigaChatAccount,
    Model,
    ModelInfo,
    NetworkPolicy,
    Policy,
    Prices,
    Profile,
    ProviderKind,
    Retries,
    Support,
    SupportStatus,
    Tls,
)
from gateway.core.variables import Var
from gateway.providers import provider_for
from gateway.transport.guard import is_address_permitted, is_loopback, is_url_without_secrets, parse_ip_address
from gateway.transport.tls import create_tls_context

S = TypeVar("S", bound=Struct)

_PRESET_ONLY = ("preset", "model_list", "key_header", "query", "vendor_prefix", "model_info")
_NAMED_NETWORKS = {"loopback-development": NetworkPolicy.LOOPBACK, "private-network": NetworkPolicy.PRIVATE}
# A name of this form cannot be a generated secret, so an error may show it.
_PLAIN_NAME = re.compile(r"[A-Z0-9]{0,16}(_[A-Z0-9]{0,16})*")


def load_profiles_and_pools(file: Path, environment: Environment) -> Configuration:
    document = ProfileDocument(file)
    _reject_duplicate_ids_and_aliases(document)
    profiles = [
        _ProfileBuilder(document, ("profiles", index), section, environment).build()
        for index, section in enumerate(document.content.profiles)
    ]
    # The first dynamic GigaChat profile serves its models under their own names, as the built-in route does.
    bare = next((each for each in profiles if each.dynamic and each.kind is ProviderKind.GIGACHAT), None)
    profiles = [each if each is bare or not each.dynamic else _with_model_prefix(each) for each in profiles]
    return Configuration(profiles, read_pools(document, profiles))


def _with_model_prefix(profile: Profile) -> Profile:
    prefix, default = f"{profile.id}/", profile.default_model
    if default and not default.startswith(prefix) and default not in [model.alias for model in profile.models]:
        default = prefix + default
    return replace(profile, model_prefix=prefix, default_model=default)


def _reject_duplicate_ids_and_aliases(document: ProfileDocument) -> None:
    ids, aliases = set(), set()
    for index, profile in enumerate(document.content.profiles):
        if profile.profile_id in ids:
            hint = "An earlier profile has this id. Rename one."
            raise document.error("duplicate_profile_id", ("profiles", index, "profile_id"), hint)
        ids.add(profile.profile_id)
        for position, model in enumerate(profile.models):
            if model.public_alias in aliases:
                key_path = ("profiles", index, "models", position, "public_alias")
                raise document.error("duplicate_model_alias", key_path, "An earlier model has this alias. Rename one.")
            aliases.add(model.public_alias)


class _ProfileBuilder:
    def __init__(
        self, document: ProfileDocument, key_path: KeyPath, section: ProfileSection, environment: Environment
    ) -> None:
        self._document = document
        self._key_path = key_path
        self._section = section
        self._environment = environment
        self._inherited: dict[str, str] = {}  # The variable that gave each key its value, for error messages.
        self._preset_network = preset_network_policy(section.preset, section.base_url) if section.preset else None
        self._preset = self._apply_preset(section.preset) if section.preset else None
        self._provider = provider_for(section.provider_kind)
        self._is_gigachat = section.provider_kind is ProviderKind.GIGACHAT

    def build(self) -> Profile:
        section = self._section
        self._check_provider_keys_and_models()
        if self._is_gigachat and section.credential_env == Var.GIGACHAT_CREDENTIALS.name:
            self._inherit_account_defaults()
        network = self._choose_network_policy()
        base_url = section.base_url or self._provider.dialects.get(section.dialect or "", self._provider.base_url)
        base_url, _, query = (base_url or "").partition("?")
        account = self._build_gigachat_account(network) if self._is_gigachat else GigaChatAccount()
        policy = _merge_policy(section, default_policy(self._environment))
        profile = Profile(
            id=section.profile_id,
            kind=section.provider_kind,
            base_url=self._validate_url("base_url", base_url, network),
            query=read_query(query, self._document, (*self._key_path, "base_url")),
            dialect=section.dialect,
            credential_env=section.credential_env,
            network=network,
            tls=self._build_tls_settings(),
            retries=_replace_given_fields(Retries(), times=section.max_retries, backoff=section.retry_backoff),
            concurrency=section.concurrency or (default_concurrency(account.scope) if self._is_gigachat else None),
            policy=policy,
            models=tuple(
                self._build_model(model, index, policy) for index, model in enumerate(section.models) if model.enabled
            ),
            dynamic=section.model_inventory == "dynamic",
            model_list="complete" if self._is_gigachat or section.dialect in ("llamacpp", "lmstudio") else "partial",
            default_model=section.default_model,
            extra_body=read_extra_body(section.extra_body, self._document, (*self._key_path, "extra_body")),
            extra_headers=self._read_extra_headers(),
            gigachat=account,
        )
        if preset := self._preset:
            own_headers = {header.name for header in profile.extra_headers}
            headers = (*(each for each in preset.extra_headers if each.name not in own_headers), *profile.extra_headers)
            profile = replace(profile, extra_headers=headers, **{key: getattr(preset, key) for key in _PRESET_ONLY})
        if section.default_model and not (
            profile.dynamic or section.default_model in [model.alias for model in profile.models]
        ):
            raise self._error_at_key(
                INVALID_SCHEMA, "default_model must be one of this profile's aliases.", "default_model"
            )
        self._require_variables_set()
        return _replace_given_fields(profile, timeout=section.timeout)

    def _apply_preset(self, name: str) -> Profile:
        """Fill in the keys that the file leaves out, and return the preset's own profile."""
        section = self._section
        try:
            preset = preset_profile(name, section.base_url, self._environment)
        except ConfigError as error:
            raise self._error_at_key(
                "invalid_destination", str(error), "base_url" if section.base_url else "preset"
            ) from None
        section.provider_kind, section.base_url = preset.kind, preset.base_url
        section.dialect = section.dialect or preset.dialect
        section.credential_env = section.credential_env or preset.credential_env
        if not preset.dynamic:  # The URL names the only model.
            section.model_inventory = "static"
            section.models = section.models or [
                ModelSection(public_alias=f"{section.profile_id}/{model.upstream}", upstream_model=model.upstream)
                for model in preset.models
            ]
        elif not section.models:
            section.model_inventory = section.model_inventory or "dynamic"
        return preset

    def _check_provider_keys_and_models(self) -> None:
        section, dialects = self._section, self._provider.dialects
        if not self._is_gigachat:
            for key in GIGACHAT_ONLY:
                if getattr(section, key) is not None:
                    raise self._error_at_key(INVALID_SCHEMA, f"Only a gigachat profile takes {key}. Remove it.", key)
        if section.dialect:
            section.dialect = section.dialect.lower()
            if section.dialect not in dialects:
                known = f"Use one of {', '.join(dialects)}." if dialects else "This provider_kind has none."
                raise self._error_at_key(
                    INVALID_SCHEMA, f"Unknown dialect. {known}{did_you_mean_hint(section.dialect, dialects)}", "dialect"
                )
        if not (section.models or section.model_inventory == "dynamic"):
            raise self._error_at_key(
                INVALID_SCHEMA, "The profile has no models. List them, or set model_inventory: dynamic."
            )

    def _inherit_account_defaults(self) -> None:
        """These variables describe the account whose key is in GIGACHAT_CREDENTIALS."""
        for key, variable in ACCOUNT_DEFAULTS.items():
            if getattr(self._section, key) is None and variable.is_set(self._environment):
                value = str(variable.read(self._environment))
                # A path in a variable is relative to the working folder, not to the profile file.
                setattr(
                    self._section, key, str(Path(value).expanduser().absolute()) if key.endswith("_file") else value
                )
                self._inherited[key] = variable.name

    def _choose_network_policy(self) -> NetworkPolicy:
        section = self._section
        if section.tls_policy_ref not in (None, "system-default"):
            hint = "The only TLS policy is system-default. For a private CA, give ca_bundle_file."
            raise self._error_at_key("invalid_policy_reference", hint, "tls_policy_ref")
        if self._preset_network and not (section.network_policy_ref or section.allow_loopback):
            return self._preset_network
        name = (section.network_policy_ref or "public").lower()
        network = NetworkPolicy.PUBLIC if name.partition("-")[0] == "public" else _NAMED_NETWORKS.get(name)
        if network is None or (network is NetworkPolicy.PRIVATE and section.allow_loopback):
            hint = "Use public-*, loopback-development or private-network. Do not combine the last with allow_loopback."
            raise self._error_at_key("invalid_policy_reference", hint, "network_policy_ref")
        return NetworkPolicy.LOOPBACK if section.allow_loopback else network

    def _validate_url(self, key: str, url: str | None, network: NetworkPolicy) -> str:
        if not url:
            raise self._error_at_key("invalid_destination", f"This provider has no default URL. Set {key}.")
        if not is_url_without_secrets(url):
            raise self._error_at_key(
                "invalid_destination",
                f"{key} must be an http(s) URL with no user or fragment. Only base_url takes a query.",
                key,
            )
        parts = urlsplit(url)
        host = parts.hostname or ""
        address = parse_ip_address("127.0.0.1" if host == "localhost" else host)
        if address and not is_address_permitted(NetworkPolicy.TRUSTED, address):
            hint = "Link-local and cloud metadata addresses are refused under every policy."
        elif is_loopback(host) and network not in (NetworkPolicy.LOOPBACK, NetworkPolicy.TRUSTED):
            hint = "This is a loopback address. If you intend that, add allow_loopback: true."
        elif network is NetworkPolicy.LOOPBACK and not is_loopback(host):
            hint = f"A loopback profile must name this machine in {key}. Give it, or remove allow_loopback."
        elif address and not is_address_permitted(network, address):
            hint = "This is a private address. If you intend that, add network_policy_ref: private-network."
        elif network is NetworkPolicy.PUBLIC and parts.scheme != "https":
            hint = "A public destination must use https. For your own network, add network_policy_ref: private-network."
        else:
            return url.rstrip("/")
        raise self._error_at_key("invalid_destination", hint, key)

    def _build_gigachat_account(self, network: NetworkPolicy) -> GigaChatAccount:
        section = self._section
        given = {key: getattr(section, key) for key in GIGACHAT_ONLY}
        account = _replace_given_fields(GigaChatAccount(default_api_mode=default_api_mode(self._environment)), **given)
        if section.credential_env or section.auth_url:
            return replace(account, auth_url=self._validate_url("auth_url", account.auth_url, network))
        if not (section.access_token_env or (section.user_env and section.password_env) or section.cert_file):
            hint = "Give credential_env, access_token_env, user_env with password_env, or cert_file."
            raise self._error_at_key("credential_unavailable", hint)
        return account

    def _build_tls_settings(self) -> Tls:
        section = self._section

        def resolve_path(name: str | None) -> str | None:
            return name and str(self._document.file.parent / Path(name).expanduser())

        tls = Tls(
            bundled_root=self._is_gigachat and Var.GATEWAY_BUNDLED_ROOT.read(self._environment),
            ca_file=resolve_path(section.ca_bundle_file),
            cert_file=resolve_path(section.cert_file),
            key_file=resolve_path(section.key_file),
            key_password_env=section.key_password_env,
        )
        for key, part in (("ca_bundle_file", Tls(ca_file=tls.ca_file)), ("cert_file", tls)):
            if getattr(section, key):
                try:
                    create_tls_context(part, self._environment.text(tls.key_password_env))
                except ConfigError as error:
                    raise self._error_at_key("credential_unavailable", str(error), key) from None
        return tls

    def _read_extra_headers(self) -> tuple[ExtraHeader, ...]:
        section = self._section
        has_credential = section.credential_env or section.access_token_env or section.user_env
        key_header = (
            self._preset.key_header[0] if self._preset and self._preset.key_header else self._provider.key_header
        )
        credential_header = key_header if has_credential else None
        key_path = (*self._key_path, "extra_headers")
        return read_extra_headers(section.extra_headers, credential_header, self._document, key_path)

    def _require_known_behaves_like_model(self, name: str, index: int) -> str:
        variants = {row.variant for row in self._provider.known_models if row.describes(name)}
        if variants & {None, "v1", "v2", self._section.dialect}:
            return name
        hint = (
            f"behaves_like names a model of another dialect. Set dialect: {min(map(str, variants))} in the profile."
            if variants
            else "behaves_like names a model that this provider_kind does not know. Use the vendor's own name for it."
        )
        raise self._document.error(INVALID_SCHEMA, (*self._key_path, "models", index, "behaves_like"), hint)

    def _build_model(self, section: ModelSection, index: int, policy: Policy) -> Model:
        checked = self._document.convert(
            section.traits, self._provider.traits, (*self._key_path, "models", index, "traits")
        )
        # Only the traits that the file gives, so that the others keep the values that are known for the model.
        given = [key.strip().lower() for key, value in section.traits.items() if value is not None]
        traits = {name: getattr(checked, name) for name in given}
        support_of_flag = {True: Support.SUPPORTED, False: Support.UNSUPPORTED}
        capabilities = {
            name: support_of_flag[support] if isinstance(support, bool) else support
            for name, support in section.capabilities.items()
        }
        levels, prices = section.reasoning_levels, section.prices
        return Model(
            alias=section.public_alias,
            upstream=section.upstream_model or section.public_alias,
            behaves_like=section.behaves_like and self._require_known_behaves_like_model(section.behaves_like, index),
            info=ModelInfo(
                context_window=section.context_window,
                output_limit=section.output_limit,
                reasoning_levels=None if levels is None else tuple(map(str.lower, levels)),
                capabilities=MappingProxyType(capabilities),
                traits=MappingProxyType(traits),
            ),
            policy=_merge_policy(section, policy),
            timeout=section.timeout,
            concurrency=section.concurrency,
            prices=Prices(prices.input, prices.output, prices.cached_input, prices.cache_write) if prices else None,
            status=SupportStatus(section.support_status),
            deprecated=section.deprecated,
            extra_body=read_extra_body(
                section.extra_body, self._document, (*self._key_path, "models", index, "extra_body")
            ),
        )

    def _require_variables_set(self) -> None:
        for key, name in self._section.variables().items():
            if not self._environment.text(name):
                shown = name if _PLAIN_NAME.fullmatch(name) else "named here"
                hint = f"The variable {shown} is not set. Set it, or add it to .env."
                raise self._error_at_key("credential_unavailable", hint, *key.split(".", 1))

    def _error_at_key(self, code: str, hint: str, *key_path: str) -> ProfileError:
        if key_path and key_path[0] in self._inherited:
            hint += f" This profile takes {key_path[0]} from {self._inherited[key_path[0]]}."
        return self._document.error(code, (*self._key_path, *key_path), hint)


def _merge_policy(section: SharedOptions, inherited: Policy) -> Policy:
    return _replace_given_fields(inherited, **{name: getattr(section, name) for name in Policy.__struct_fields__})


def _replace_given_fields(defaults: S, **given: object) -> S:
    return replace(defaults, **{name: value for name, value in given.items() if value is not None})
