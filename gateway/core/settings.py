"""The gateway's own settings: the `GATEWAY_*` variables."""

from dataclasses import dataclass, field

from gateway.core.variables import Var

MEGABYTE = 1024 * 1024
MAX_WORKERS = 256

# A request body may not choose a destination, a credential or TLS settings. These fields are always refused. If they
# could be ignored, a client would believe that they had been applied.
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
    root_path: str = ""  # Such as `/llm`.
