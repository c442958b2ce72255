"""The built-in route: one GigaChat account, described by the `GIGACHAT_*` variables of Sber's SDK."""

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import ApiMode, GigaChatAccount, Model, Network, Policy, Profile, ProviderKind, Retries, Tls
from gateway.providers import provider_for
from gateway.transport.guard import is_plain_url

SCOPES = ("GIGACHAT_API_PERS", "GIGACHAT_API_B2B", "GIGACHAT_API_CORP")


def built_in_profile(environment: Environment) -> Profile:
    account = _account(environment)
    pass_model = _pass_model(environment)
    embedder = environment.text("GATEWAY_EMBEDDINGS_MODEL") or "EmbeddingsGigaR"
    default = Profile(id="gigachat", kind=ProviderKind.GIGACHAT, base_url=provider_for(ProviderKind.GIGACHAT).base_url)
    return Profile(
        id=default.id,
        kind=default.kind,
        base_url=_url(environment, "GIGACHAT_BASE_URL", default.base_url),
        credential_env="GIGACHAT_CREDENTIALS",
        network=Network.TRUSTED,
        tls=Tls(
            verify=environment.flag("GIGACHAT_VERIFY_SSL_CERTS") is not False,
            ca_file=environment.text("GIGACHAT_CA_BUNDLE_FILE"),
            cert_file=environment.text("GIGACHAT_CERT_FILE"),
            key_file=environment.text("GIGACHAT_KEY_FILE"),
            key_password_env="GIGACHAT_KEY_FILE_PASSWORD",
        ),
        timeout=environment.number("GIGACHAT_TIMEOUT", default.timeout, least=0.01),
        retries=Retries(
            times=environment.count("GIGACHAT_MAX_RETRIES", default.retries.times),
            backoff=environment.number("GIGACHAT_RETRY_BACKOFF_FACTOR", default.retries.backoff),
        ),
        concurrency=environment.count("GIGACHAT_MAX_CONNECTIONS", concurrency_of(account.scope), least=1),
        policy=Policy(
            on_loss=environment.choice("GATEWAY_ON_LOSS", ("adjust", "reject")) or "adjust",
            on_unknown=environment.choice("GATEWAY_ON_UNKNOWN", ("attempt", "reject")) or "attempt",
        ),
        dynamic=True,
        default_model=environment.text("GIGACHAT_MODEL"),
        embeddings_model=embedder,
        pass_model=pass_model,
        # Where every other name means the default model, this one must still mean itself.
        models=() if pass_model else (Model(alias=embedder, upstream=embedder),),
        gigachat=account,
    )


def concurrency_of(scope: str) -> int:
    return 1 if scope == "GIGACHAT_API_PERS" else 10


def default_api_mode(environment: Environment) -> ApiMode:
    return environment.choice("GATEWAY_GIGACHAT_API_MODE", ("v1", "v2")) or "v1"


def _account(environment: Environment) -> GigaChatAccount:
    default = GigaChatAccount()
    return GigaChatAccount(
        auth_url=_url(environment, "GIGACHAT_AUTH_URL", default.auth_url),
        scope=environment.choice("GIGACHAT_SCOPE", SCOPES) or default.scope,
        access_token_env="GIGACHAT_ACCESS_TOKEN",
        user_env="GIGACHAT_USER",
        password_env="GIGACHAT_PASSWORD",
        renew_before=environment.number("GIGACHAT_TOKEN_EXPIRY_BUFFER_MS", default.renew_before * 1000) / 1000,
        default_api_mode=default_api_mode(environment),
        profanity_check=environment.flag("GIGACHAT_PROFANITY_CHECK"),
        default_max_tokens=environment.count("GATEWAY_DEFAULT_MAX_TOKENS", 0) or None,
        default_effort=environment.choice("GATEWAY_DEFAULT_EFFORT", ("low", "medium", "high")),
        reasoning=not environment.flag("GATEWAY_DISABLE_REASONING"),
        flags=environment.words("GIGACHAT_FLAGS"),
        content_beside_call=environment.choice("GATEWAY_GIGACHAT_CONTENT_BESIDE_CALL", ("null", "empty")) or "null",
        replay_state_id=environment.flag("GATEWAY_GIGACHAT_REPLAY_STATE_ID") is not False,
        result_role=environment.choice("GATEWAY_GIGACHAT_RESULT_ROLE", ("tool", "function")) or "tool",
    )


def _pass_model(environment: Environment) -> bool:
    passed = environment.flag("GATEWAY_PASS_MODEL") is not False
    if not (passed or environment.text("GIGACHAT_MODEL")):
        raise ConfigError("PASS_MODEL=False makes every name mean GIGACHAT_MODEL, so set that too.")
    return passed


def _url(environment: Environment, name: str, default: str) -> str:
    url = (environment.text(name) or default).rstrip("/")
    if not is_plain_url(url):
        raise ConfigError(f"{name} must be a URL such as {default}, with no user, query or fragment.")
    return url
