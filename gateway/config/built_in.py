"""The built-in route: one GigaChat account, described by the `GIGACHAT_*` variables of Sber's SDK."""

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import (
    ApiMode,
    GigaChatAccount,
    Model,
    NetworkPolicy,
    Policy,
    Profile,
    ProviderKind,
    Retries,
    Tls,
)
from gateway.core.variables import Var, Variable
from gateway.providers import provider_for
from gateway.transport.guard import is_url_without_secrets


def built_in_profile(environment: Environment) -> Profile:
    account = _read_account(environment)
    pass_model = _read_pass_model(environment)
    embeddings_model = Var.GATEWAY_EMBEDDINGS_MODEL.read(environment)
    return Profile(
        id="gigachat",
        kind=ProviderKind.GIGACHAT,
        base_url=_read_url(environment, Var.GIGACHAT_BASE_URL, provider_for(ProviderKind.GIGACHAT).base_url),
        credential_env=Var.GIGACHAT_CREDENTIALS.name,
        network=NetworkPolicy.TRUSTED,
        tls=Tls(
            verify=Var.GIGACHAT_VERIFY_SSL_CERTS.read(environment),
            bundled_root=Var.GATEWAY_BUNDLED_ROOT.read(environment),
            ca_file=Var.GIGACHAT_CA_BUNDLE_FILE.read(environment),
            cert_file=Var.GIGACHAT_CERT_FILE.read(environment),
            key_file=Var.GIGACHAT_KEY_FILE.read(environment),
            key_password_env=Var.GIGACHAT_KEY_FILE_PASSWORD.name,
        ),
        timeout=Var.GIGACHAT_TIMEOUT.read(environment),
        retries=Retries(
            times=Var.GIGACHAT_MAX_RETRIES.read(environment),
            backoff=Var.GIGACHAT_RETRY_BACKOFF_FACTOR.read(environment),
        ),
        concurrency=Var.GIGACHAT_MAX_CONNECTIONS.read(environment) or default_concurrency(account.scope),
        policy=default_policy(environment),
        dynamic=True,
        default_model=Var.GIGACHAT_MODEL.read(environment),
        embeddings_model=embeddings_model,
        pass_model=pass_model,
        # Without `pass_model`, every name maps to the default model. The embeddings model must be an exception.
        models=() if pass_model else (Model(alias=embeddings_model, upstream=embeddings_model),),
        gigachat=account,
    )


def has_gigachat_credential(environment: Environment) -> bool:
    names = (Var.GIGACHAT_CREDENTIALS, Var.GIGACHAT_ACCESS_TOKEN, Var.GIGACHAT_PASSWORD, Var.GIGACHAT_CERT_FILE)
    return any(variable.is_set(environment) for variable in names)


def default_concurrency(scope: str) -> int:
    return 1 if scope == "GIGACHAT_API_PERS" else 10


def default_api_mode(environment: Environment) -> ApiMode:
    return Var.GATEWAY_GIGACHAT_API_MODE.read(environment)


def default_policy(environment: Environment) -> Policy:
    return Policy(
        on_loss=Var.GATEWAY_ON_LOSS.read(environment),
        on_unknown=Var.GATEWAY_ON_UNKNOWN.read(environment),
        recover_replies=Var.GATEWAY_RECOVER_REPLIES.read(environment),
        validate_tool_calls=Var.GATEWAY_VALIDATE_TOOL_CALLS.read(environment),
    )


def auth_url(environment: Environment) -> str:
    return _read_url(environment, Var.GIGACHAT_AUTH_URL, Var.GIGACHAT_AUTH_URL.default)


def _read_account(environment: Environment) -> GigaChatAccount:
    return GigaChatAccount(
        auth_url=auth_url(environment),
        scope=Var.GIGACHAT_SCOPE.read(environment),
        access_token_env=Var.GIGACHAT_ACCESS_TOKEN.name,
        user_env=Var.GIGACHAT_USER.name,
        password_env=Var.GIGACHAT_PASSWORD.name,
        renew_before=Var.GIGACHAT_TOKEN_EXPIRY_BUFFER_MS.read(environment) / 1000,
        default_api_mode=default_api_mode(environment),
        profanity_check=Var.GIGACHAT_PROFANITY_CHECK.read(environment),
        default_max_tokens=Var.GATEWAY_DEFAULT_MAX_TOKENS.read(environment) or None,
        default_effort=Var.GATEWAY_DEFAULT_EFFORT.read(environment),
        reasoning=not Var.GATEWAY_DISABLE_REASONING.read(environment),
        flags=Var.GIGACHAT_FLAGS.read(environment),
        content_beside_call=Var.GATEWAY_GIGACHAT_CONTENT_BESIDE_CALL.read(environment),
        replay_state_id=Var.GATEWAY_GIGACHAT_REPLAY_STATE_ID.read(environment),
        result_role=Var.GATEWAY_GIGACHAT_RESULT_ROLE.read(environment),
    )


def _read_pass_model(environment: Environment) -> bool:
    pass_model = Var.GATEWAY_PASS_MODEL.read(environment)
    if not (pass_model or Var.GIGACHAT_MODEL.read(environment)):
        raise ConfigError("GATEWAY_PASS_MODEL=false sends every request to GIGACHAT_MODEL, which is not set. Set it.")
    return pass_model


def _read_url(environment: Environment, variable: Variable[str, str | None], default: str) -> str:
    url = (variable.read(environment) or default).rstrip("/")
    if not is_url_without_secrets(url):
        raise ConfigError(f"{variable.name} must be a URL such as {default}, with no user, query or fragment.")
    return url
