"""The gateway's own settings: the `GATEWAY_*` variables."""

import re
from dataclasses import dataclass, field

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.variables import Var

MEGABYTE = 1024 * 1024
MAX_WORKERS = 256

# A body may not choose a destination, a credential or TLS settings, and no setting makes it look as if it could.
# fmt: off
ROUTING_FIELDS = frozenset({
    "base_url", "api_base", "auth_url", "server_url", "url", "endpoint", "proxy", "api_version",
    "provider", "provider_kind", "custom_llm_provider", "profile_id", "upstream_model", "model_id",
    "api_key", "authorization", "credentials", "credential_env", "access_token", "password", "scope",
    "headers", "extra_headers", "default_headers",
    "verify", "verify_ssl", "verify_ssl_certs", "ssl_verify", "tls", "ca_bundle_file", "cert_file", "key_file",
})
# fmt: on


@dataclass(frozen=True, slots=True)
class Certificate:
    file: str
    key_file: str | None
    password: str | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class Cors:
    origins: tuple[str, ...]
    methods: tuple[str, ...]
    headers: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Settings:
    host: str = Var.GATEWAY_HOST.default
    port: int = Var.GATEWAY_PORT.default
    api_key: str | None = field(default=None, repr=False)
    allow_no_key: bool = False
    allowed_hosts: frozenset[str] = frozenset()
    ignored_fields: frozenset[str] = frozenset()
    max_body: int = Var.GATEWAY_MAX_BODY_MB.default * MEGABYTE
    heartbeat: float = Var.GATEWAY_HEARTBEAT_SECONDS.default
    log_level: str = Var.GATEWAY_LOG_LEVEL.default
    log_format: str | None = None  # By default, text on a terminal and JSON elsewhere.
    workers: int = Var.GATEWAY_WORKERS.default
    grace: float = Var.GATEWAY_GRACE_SECONDS.default
    client_timeout: float = Var.GATEWAY_CLIENT_TIMEOUT_SECONDS.default
    certificate: Certificate | None = None
    cors: Cors | None = None
    any_path_prefix: bool = False


def read_settings(environment: Environment) -> Settings:
    ignored = frozenset(Var.GATEWAY_IGNORED_FIELDS.read(environment))
    if routing := sorted(name for name in ignored if name.lower() in ROUTING_FIELDS):
        raise ConfigError(f"GATEWAY_IGNORED_FIELDS may not list {', '.join(routing)}: only a profile decides that.")
    return Settings(
        host=Var.GATEWAY_HOST.read(environment),
        port=Var.GATEWAY_PORT.read(environment),
        api_key=_api_key(environment),
        allow_no_key=Var.GATEWAY_ALLOW_NO_KEY.read(environment),
        allowed_hosts=frozenset(map(str.lower, Var.GATEWAY_ALLOWED_HOSTS.read(environment))),
        ignored_fields=ignored,
        max_body=Var.GATEWAY_MAX_BODY_MB.read(environment) * MEGABYTE,
        heartbeat=Var.GATEWAY_HEARTBEAT_SECONDS.read(environment),
        log_level=Var.GATEWAY_LOG_LEVEL.read(environment),
        log_format=Var.GATEWAY_LOG_FORMAT.read(environment),
        workers=_workers(environment),
        grace=Var.GATEWAY_GRACE_SECONDS.read(environment),
        client_timeout=Var.GATEWAY_CLIENT_TIMEOUT_SECONDS.read(environment),
        certificate=_certificate(environment),
        cors=_cors(environment),
        any_path_prefix=Var.GATEWAY_ANY_PATH_PREFIX.read(environment),
    )


def _api_key(environment: Environment) -> str | None:
    key = Var.GATEWAY_API_KEY.read(environment)
    if key and len(key.split()) > 1:
        raise ConfigError("GATEWAY_API_KEY contains a space, and a key has none. Set it to the key alone.")
    return key


def _workers(environment: Environment) -> int:
    if (workers := Var.GATEWAY_WORKERS.read(environment)) > MAX_WORKERS:
        raise ConfigError(f"GATEWAY_WORKERS may be {MAX_WORKERS} at most. One for each core is enough.")
    return workers


def _certificate(environment: Environment) -> Certificate | None:
    file, key_file = Var.GATEWAY_TLS_CERT_FILE.read(environment), Var.GATEWAY_TLS_KEY_FILE.read(environment)
    if key_file and not file:
        raise ConfigError("GATEWAY_TLS_KEY_FILE is set, so set GATEWAY_TLS_CERT_FILE too.")
    return Certificate(file, key_file, Var.GATEWAY_TLS_KEY_PASSWORD.read(environment)) if file else None


def _cors(environment: Environment) -> Cors | None:
    origins = tuple(origin.lower().rstrip("/") for origin in Var.GATEWAY_CORS_ORIGINS.read(environment))
    if not all(re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*\s]+", origin) for origin in origins):
        raise ConfigError("GATEWAY_CORS_ORIGINS must list origins such as https://chat.example.com, or be *.")
    methods = tuple(map(str.upper, Var.GATEWAY_CORS_METHODS.read(environment)))
    return Cors(origins, methods, Var.GATEWAY_CORS_HEADERS.read(environment)) if origins else None
