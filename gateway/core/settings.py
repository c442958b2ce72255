"""The gateway's own settings: the `GATEWAY_*` variables."""

from dataclasses import dataclass, field

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError

MEGABYTE = 1024 * 1024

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
    )
