"""From a file's keys to `Profile` values, with the checks that take more than one key."""

import re
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.built_in import concurrency_of, default_api_mode, default_policy
from gateway.config.ignored import ACCOUNT_DEFAULTS
from gateway.config.profile_file.document import SCHEMA, KeyPath, ProfileDocument, ProfileError, suggestion
from gateway.config.profile_file.schema import GIGACHAT_ONLY, ModelSection, ProfileSection, SharedOptions
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import (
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
from gateway.transport.guard import is_loopback, is_plain_url, literal_address, permits
from gateway.transport.tls import tls_context

S = TypeVar("S", bound=Struct)

_NAMED_NETWORKS = {"loopback-development": NetworkPolicy.LOOPBACK, "private-network": NetworkPolicy.PRIVATE}
# A name that no generated key would look like, and that is therefore safe to repeat.
_PLAIN_NAME = re.compile(r"[A-Z0-9]{0,16}(_[A-Z0-9]{0,16})*")


def load_profiles(file: Path, environment: Environment) -> list[Profile]:
    source = ProfileDocument(file)
    _refuse_duplicates(source)
    return [
        _Builder(source, ("profiles", index), keys, environment).profile()
        for index, keys in enumerate(source.content.profiles)
    ]


def _refuse_duplicates(source: ProfileDocument) -> None:
    ids, aliases = set(), set()
    for index, profile in enumerate(source.content.profiles):
        if profile.profile_id in ids:
            cure = "An earlier profile has this id. Rename one."
            raise source.error("duplicate_profile_id", ("profiles", index, "profile_id"), cure)
        ids.add(profile.profile_id)
        for position, model in enumerate(profile.models):
            if model.public_alias in aliases:
                place = ("profiles", index, "models", position, "public_alias")
                raise source.error("duplicate_model_alias", place, "An earlier model has this alias. Rename one.")
            aliases.add(model.public_alias)
    dynamic = [index for index, profile in enumerate(source.content.profiles) if profile.model_inventory == "dynamic"]
    if len(dynamic) > 1:
        cure = "Two dynamic profiles would claim the same names. Give this one's models aliases instead."
        raise source.error("duplicate_model_alias", ("profiles", dynamic[1], "model_inventory"), cure)


class _Builder:
    def __init__(self, source: ProfileDocument, place: KeyPath, keys: ProfileSection, environment: Environment) -> None:
        self._source = source
        self._place = place
        self._keys = keys
        self._environment = environment
        self._provider = provider_for(keys.provider_kind)
        self._is_gigachat = keys.provider_kind is ProviderKind.GIGACHAT
        self._inherited: dict[str, str] = {}  # The variable that gave each key its value, for error messages.

    def profile(self) -> Profile:
        keys = self._keys
        self._check_keys_fit_the_kind()
        if self._is_gigachat and keys.credential_env == Var.GIGACHAT_CREDENTIALS.name:
            self._inherit_account_defaults()
        network = self._network()
        base_url = keys.base_url or self._provider.dialects.get(keys.dialect or "", self._provider.base_url)
        account = self._account(network) if self._is_gigachat else GigaChatAccount()
        policy = _policy(keys, default_policy(self._environment))
        profile = Profile(
            id=keys.profile_id,
            kind=keys.provider_kind,
            base_url=self._destination("base_url", base_url, network),
            dialect=keys.dialect,
            credential_env=keys.credential_env,
            network=network,
            tls=self._tls(),
            retries=_with(Retries(), times=keys.max_retries, backoff=keys.retry_backoff),
            concurrency=keys.concurrency or (concurrency_of(account.scope) if self._is_gigachat else None),
            policy=policy,
            models=tuple(self._model(model, index, policy) for index, model in enumerate(keys.models) if model.enabled),
            dynamic=keys.model_inventory == "dynamic",
            default_model=keys.default_model,
            gigachat=account,
        )
        if keys.default_model and not (
            profile.dynamic or keys.default_model in [model.alias for model in profile.models]
        ):
            raise self._error(SCHEMA, "default_model must be one of this profile's aliases.", "default_model")
        self._check_variables()
        return _with(profile, timeout=keys.timeout)

    def _check_keys_fit_the_kind(self) -> None:
        keys, dialects = self._keys, self._provider.dialects
        if not self._is_gigachat:
            for key in GIGACHAT_ONLY:
                if getattr(keys, key) is not None:
                    raise self._error(SCHEMA, f"Only a gigachat profile takes {key}. Remove it.", key)
            if keys.model_inventory == "dynamic":
                raise self._error(SCHEMA, "Only a gigachat profile can be dynamic. List the models.", "model_inventory")
        if keys.dialect:
            keys.dialect = keys.dialect.lower()
            if keys.dialect not in dialects:
                known = f"Use one of {', '.join(dialects)}." if dialects else "This provider_kind has none."
                raise self._error(SCHEMA, f"Unknown dialect. {known}{suggestion(keys.dialect, dialects)}", "dialect")
        if not (keys.models or keys.model_inventory == "dynamic"):
            also = ", or set model_inventory: dynamic" if self._is_gigachat else ""
            raise self._error(SCHEMA, f"The profile serves nothing. List its models{also}.")

    def _inherit_account_defaults(self) -> None:
        """These variables describe the account whose key is in GIGACHAT_CREDENTIALS."""
        for key, variable in ACCOUNT_DEFAULTS.items():
            if getattr(self._keys, key) is None and variable.is_set(self._environment):
                value = str(variable.read(self._environment))
                # A path in a variable is relative to the working folder, not to the profile file.
                setattr(self._keys, key, str(Path(value).expanduser().absolute()) if key.endswith("_file") else value)
                self._inherited[key] = variable.name

    def _network(self) -> NetworkPolicy:
        keys = self._keys
        if keys.tls_policy_ref not in (None, "system-default"):
            cure = "The only TLS policy is system-default. For a private CA, give ca_bundle_file."
            raise self._error("invalid_policy_reference", cure, "tls_policy_ref")
        name = (keys.network_policy_ref or "public").lower()
        network = NetworkPolicy.PUBLIC if name.partition("-")[0] == "public" else _NAMED_NETWORKS.get(name)
        if network is None or (network is NetworkPolicy.PRIVATE and keys.allow_loopback):
            cure = "Use one of public-*, loopback-development and private-network; the last without allow_loopback."
            raise self._error("invalid_policy_reference", cure, "network_policy_ref")
        return NetworkPolicy.LOOPBACK if keys.allow_loopback else network

    def _destination(self, key: str, url: str | None, network: NetworkPolicy) -> str:
        if not url:
            raise self._error("invalid_destination", f"This server has no address of its own. Give {key}.")
        if not is_plain_url(url):
            raise self._error(
                "invalid_destination", f"{key} must be an http(s) URL with no user, query or fragment.", key
            )
        parts = urlsplit(url)
        host = parts.hostname or ""
        address = literal_address("127.0.0.1" if host == "localhost" else host)
        if address and not permits(NetworkPolicy.TRUSTED, address):
            cure = "Link-local and cloud metadata addresses are refused under every policy."
        elif is_loopback(host) and network is not NetworkPolicy.LOOPBACK:
            cure = "This is a loopback address. If that is meant, add allow_loopback: true."
        elif network is NetworkPolicy.LOOPBACK and not is_loopback(host):
            cure = f"A loopback profile must name this machine in {key}. Give it, or remove allow_loopback."
        elif address and not permits(network, address):
            cure = "This is a private address. If that is meant, add network_policy_ref: private-network."
        elif network is NetworkPolicy.PUBLIC and parts.scheme != "https":
            cure = "A public destination must use https. For your own network, add network_policy_ref: private-network."
        else:
            return url.rstrip("/")
        raise self._error("invalid_destination", cure, key)

    def _account(self, network: NetworkPolicy) -> GigaChatAccount:
        keys = self._keys
        given = {key: getattr(keys, key) for key in GIGACHAT_ONLY}
        account = _with(GigaChatAccount(default_api_mode=default_api_mode(self._environment)), **given)
        if keys.credential_env or keys.auth_url:
            return replace(account, auth_url=self._destination("auth_url", account.auth_url, network))
        if not (keys.access_token_env or (keys.user_env and keys.password_env) or keys.cert_file):
            cure = "Give credential_env, access_token_env, user_env with password_env, or cert_file."
            raise self._error("credential_unavailable", cure)
        return account

    def _tls(self) -> Tls:
        keys = self._keys

        def beside_the_file(name: str | None) -> str | None:
            return name and str(self._source.file.parent / Path(name).expanduser())

        tls = Tls(
            ca_file=beside_the_file(keys.ca_bundle_file),
            cert_file=beside_the_file(keys.cert_file),
            key_file=beside_the_file(keys.key_file),
            key_password_env=keys.key_password_env,
        )
        for key, part in (("ca_bundle_file", Tls(ca_file=tls.ca_file)), ("cert_file", tls)):
            if getattr(keys, key):
                try:
                    tls_context(part, self._environment.text(tls.key_password_env))
                except ConfigError as error:
                    raise self._error("credential_unavailable", str(error), key) from None
        return tls

    def _model(self, keys: ModelSection, index: int, policy: Policy) -> Model:
        checked = self._source.convert(keys.traits, self._provider.traits, (*self._place, "models", index, "traits"))
        # Only the traits that the file gives, so that the others keep the values that are known for the model.
        given = [key.strip().lower() for key, value in keys.traits.items() if value is not None]
        traits = {name: getattr(checked, name) for name in given}
        by_flag = {True: Support.SUPPORTED, False: Support.UNSUPPORTED}
        capabilities = {name: by_flag[can] if isinstance(can, bool) else can for name, can in keys.capabilities.items()}
        levels, prices = keys.reasoning_levels, keys.prices
        return Model(
            alias=keys.public_alias,
            upstream=keys.upstream_model or keys.public_alias,
            facts=ModelInfo(
                context_window=keys.context_window,
                output_limit=keys.output_limit,
                reasoning_levels=None if levels is None else tuple(map(str.lower, levels)),
                capabilities=MappingProxyType(capabilities),
                traits=MappingProxyType(traits),
            ),
            policy=_policy(keys, policy),
            timeout=keys.timeout,
            concurrency=keys.concurrency,
            prices=Prices(prices.input, prices.output, prices.cached_input, prices.cache_write) if prices else None,
            status=SupportStatus(keys.support_status),
            deprecated=keys.deprecated,
        )

    def _check_variables(self) -> None:
        for key, name in self._keys.variables().items():
            if not self._environment.text(name):
                shown = name if _PLAIN_NAME.fullmatch(name) else "named here"
                raise self._error(
                    "credential_unavailable", f"The variable {shown} is not set. Set it, or add it to .env.", key
                )

    def _error(self, code: str, cure: str, *place: str) -> ProfileError:
        if place and place[0] in self._inherited:
            cure += f" This profile takes {place[0]} from {self._inherited[place[0]]}."
        return self._source.error(code, (*self._place, *place), cure)


def _policy(keys: SharedOptions, inherited: Policy) -> Policy:
    return _with(inherited, **{name: getattr(keys, name) for name in Policy.__struct_fields__})


def _with(defaults: S, **given: object) -> S:
    return replace(defaults, **{name: value for name, value in given.items() if value is not None})
