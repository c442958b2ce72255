"""The gateway's own settings: the `GATEWAY_*` variables."""

import re
from dataclasses import dataclass, field

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError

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
    host: str = "127.0.0.1"
    port: int = 8090
    api_key: str | None = field(default=None, repr=False)
    allow_no_key: bool = False
    allowed_hosts: frozenset[str] = frozenset()
    ignored_fields: frozenset[str] = frozenset()
    max_body: int = 128 * MEGABYTE
    heartbeat: float = 15.0
    log_level: str = "INFO"
    log_format: str | None = None  # By default, text on a terminal and JSON elsewhere.
    workers: int = 1
    grace: float = 25.0  # Kubernetes kills at 30 s, and the last events and the usage log need a moment.
    client_timeout: float = 60.0
    certificate: Certificate | None = None
    cors: Cors | None = None
    any_path_prefix: bool = False


def read_settings(environment: Environment) -> Settings:
    default = Settings()
    ignored = frozenset(environment.words("GATEWAY_IGNORED_FIELDS"))
    if routing := sorted(name for name in ignored if name.lower() in ROUTING_FIELDS):
        raise ConfigError(f"GATEWAY_IGNORED_FIELDS may not list {', '.join(routing)}: only a profile decides that.")
    return Settings(
        host=environment.text("GATEWAY_HOST") or default.host,
        port=environment.count("GATEWAY_PORT", default.port),
        api_key=environment.text("GATEWAY_API_KEY"),
        allow_no_key=bool(environment.flag("GATEWAY_ALLOW_NO_KEY")),
        allowed_hosts=frozenset(map(str.lower, environment.words("GATEWAY_ALLOWED_HOSTS"))),
        ignored_fields=ignored,
        max_body=environment.count("GATEWAY_MAX_BODY_MB", default.max_body // MEGABYTE, least=1) * MEGABYTE,
        heartbeat=environment.number("GATEWAY_HEARTBEAT_SECONDS", default.heartbeat, least=0.01),
        log_level=environment.choice("GATEWAY_LOG_LEVEL", ("DEBUG", "INFO", "WARNING", "ERROR")) or default.log_level,
        log_format=environment.choice("GATEWAY_LOG_FORMAT", ("text", "json")),
        workers=_workers(environment),
        grace=environment.number("GATEWAY_GRACE_SECONDS", default.grace),
        client_timeout=environment.number("GATEWAY_CLIENT_TIMEOUT_SECONDS", default.client_timeout, least=1),
        certificate=_certificate(environment),
        cors=_cors(environment),
        any_path_prefix=bool(environment.flag("GATEWAY_ANY_PATH_PREFIX")),
    )


def _workers(environment: Environment) -> int:
    if (workers := environment.count("GATEWAY_WORKERS", 1, least=1)) > MAX_WORKERS:
        raise ConfigError(f"GATEWAY_WORKERS may be {MAX_WORKERS} at most. One for each core is enough.")
    return workers


def _certificate(environment: Environment) -> Certificate | None:
    file, key_file = environment.text("GATEWAY_TLS_CERT_FILE"), environment.text("GATEWAY_TLS_KEY_FILE")
    if key_file and not file:
        raise ConfigError("GATEWAY_TLS_KEY_FILE is set, so set GATEWAY_TLS_CERT_FILE too.")
    return Certificate(file, key_file, environment.text("GATEWAY_TLS_KEY_PASSWORD")) if file else None


def _cors(environment: Environment) -> Cors | None:
    origins = tuple(origin.lower().rstrip("/") for origin in environment.words("GATEWAY_CORS_ORIGINS"))
    if not all(re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*\s]+", origin) for origin in origins):
        raise ConfigError("GATEWAY_CORS_ORIGINS must list origins such as https://chat.example.com, or be *.")
    methods = tuple(map(str.upper, environment.words("GATEWAY_CORS_METHODS")))
    return Cors(origins, methods or ("*",), environment.words("GATEWAY_CORS_HEADERS") or ("*",)) if origins else None
