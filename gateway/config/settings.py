"""Reads the server's `Settings` from the environment."""

import re

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.settings import MAX_WORKERS, MEGABYTE, ROUTING_FIELDS, Certificate, Cors, Settings
from gateway.core.variables import Var


def read_settings(environment: Environment) -> Settings:
    ignored = frozenset(Var.GATEWAY_IGNORED_FIELDS.read(environment))
    if routing := sorted(name for name in ignored if name.lower() in ROUTING_FIELDS):
        raise ConfigError(f"GATEWAY_IGNORED_FIELDS may not list {', '.join(routing)}: only a profile decides that.")
    return Settings(
        host=Var.GATEWAY_HOST.read(environment),
        port=_read_port(environment),
        api_key=read_api_key(environment),
        allow_no_key=Var.GATEWAY_ALLOW_NO_KEY.read(environment),
        allowed_hosts=frozenset(map(str.lower, Var.GATEWAY_ALLOWED_HOSTS.read(environment))),
        ignored_fields=ignored,
        max_body=Var.GATEWAY_MAX_BODY_MB.read(environment) * MEGABYTE,
        heartbeat=Var.GATEWAY_HEARTBEAT_SECONDS.read(environment),
        log_level=Var.GATEWAY_LOG_LEVEL.read(environment),
        log_format=Var.GATEWAY_LOG_FORMAT.read(environment),
        workers=_read_worker_count(environment),
        grace=Var.GATEWAY_GRACE_SECONDS.read(environment),
        client_timeout=Var.GATEWAY_CLIENT_TIMEOUT_SECONDS.read(environment),
        certificate=_read_certificate(environment),
        cors=_read_cors(environment),
        any_path_prefix=Var.GATEWAY_ANY_PATH_PREFIX.read(environment),
        root_path=_read_root_path(environment),
    )


def _read_port(environment: Environment) -> int:
    if (environment.text(Var.GATEWAY_PORT.name) or "").startswith("tcp://"):
        raise ConfigError(
            "GATEWAY_PORT is a tcp:// address, which Kubernetes sets for a Service called `gateway`. "
            "Give --port, or set enableServiceLinks: false in the Pod."
        )
    return Var.GATEWAY_PORT.read(environment)


def _read_root_path(environment: Environment) -> str:
    path = f"/{(Var.GATEWAY_ROOT_PATH.read(environment) or '').strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w.~-]+)*", path):
        raise ConfigError("GATEWAY_ROOT_PATH must be a path such as /llm, with no host or query.")
    return path


def read_api_key(environment: Environment) -> str | None:
    key = Var.GATEWAY_API_KEY.read(environment)
    if key and len(key.split()) > 1:
        raise ConfigError("GATEWAY_API_KEY must not contain a space. Set it to the key only.")
    return key


def _read_worker_count(environment: Environment) -> int:
    if (workers := Var.GATEWAY_WORKERS.read(environment)) > MAX_WORKERS:
        raise ConfigError(f"GATEWAY_WORKERS must be at most {MAX_WORKERS}. One worker per CPU core is enough.")
    return workers


def _read_certificate(environment: Environment) -> Certificate | None:
    file, key_file = Var.GATEWAY_TLS_CERT_FILE.read(environment), Var.GATEWAY_TLS_KEY_FILE.read(environment)
    if key_file and not file:
        raise ConfigError("GATEWAY_TLS_KEY_FILE is set, so set GATEWAY_TLS_CERT_FILE too.")
    return Certificate(file, key_file, Var.GATEWAY_TLS_KEY_PASSWORD.read(environment)) if file else None


def _read_cors(environment: Environment) -> Cors | None:
    origins = tuple(origin.lower().rstrip("/") for origin in Var.GATEWAY_CORS_ORIGINS.read(environment))
    if not all(re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*\s]+", origin) for origin in origins):
        raise ConfigError("GATEWAY_CORS_ORIGINS must list origins such as https://chat.example.com, or be *.")
    methods = tuple(map(str.upper, Var.GATEWAY_CORS_METHODS.read(environment)))
    return Cors(origins, methods, Var.GATEWAY_CORS_HEADERS.read(environment)) if origins else None
