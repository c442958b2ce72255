"""Translates gpt2giga's variables into `GATEWAY_*` variables before anything reads them."""

import math

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.settings import MEGABYTE

PREFIX = "GPT2GIGA_"

_RENAMED = {
    "HOST": "GATEWAY_HOST",
    "PORT": "GATEWAY_PORT",
    "CONFIG": "GATEWAY_CONFIG",
    "GIGACHAT_API_MODE": "GATEWAY_GIGACHAT_API_MODE",
    "PASS_MODEL": "GATEWAY_PASS_MODEL",
    "EMBEDDINGS": "GATEWAY_EMBEDDINGS_MODEL",
    "DEFAULT_MAX_TOKENS": "GATEWAY_DEFAULT_MAX_TOKENS",
    "DISABLE_REASONING": "GATEWAY_DISABLE_REASONING",
    "SHUTDOWN_TIMEOUT_SECONDS": "GATEWAY_GRACE_SECONDS",
    "LOG_LEVEL": "GATEWAY_LOG_LEVEL",
}
_CORS = {f"CORS_ALLOW_{kind}": f"GATEWAY_CORS_{kind}" for kind in ("ORIGINS", "METHODS", "HEADERS")}
_HTTPS = {"HTTPS_CERT_FILE": "GATEWAY_TLS_CERT_FILE", "HTTPS_KEY_FILE": "GATEWAY_TLS_KEY_FILE"}
# The values of these are converted. Each maps to the setting that is closest in meaning.
_CONVERTED = {
    "MODE": "GATEWAY_ALLOW_NO_KEY",
    "API_KEY": "GATEWAY_API_KEY",
    "ENABLE_API_KEY_AUTH": "GATEWAY_ALLOW_NO_KEY",
    "USE_HTTPS": "GATEWAY_TLS_CERT_FILE",
    "ENABLE_REASONING": "GATEWAY_DEFAULT_EFFORT",
    "MAX_REQUEST_BODY_BYTES": "GATEWAY_MAX_BODY_MB",
}
EQUIVALENTS = {PREFIX + suffix: name for suffix, name in (_RENAMED | _CORS | _HTTPS | _CONVERTED).items()}

# gpt2giga's default limits, in megabytes. Only a lower value is a restriction that the operator chose.
_ATTACHMENT_LIMITS = {"AUDIO_FILE": 35, "IMAGE_FILE": 15, "TEXT_FILE": 40, "AUDIO_IMAGE_TOTAL": 80}


def translate_variables(environment: Environment) -> dict[str, str]:
    """Return the `GATEWAY_*` equivalents of gpt2giga's variables, except for those that are already set."""
    if not any(name.startswith(PREFIX) for name in environment.names()):
        return {}
    _reject_unsupported_restrictions(environment)
    _check_values(environment)
    translated = {name: environment.text(PREFIX + suffix) for suffix, name in _RENAMED.items()}
    translated |= (
        _translate_api_key(environment)
        | _translate_https(environment)
        | _translate_cors(environment)
        | {"GATEWAY_ANY_PATH_PREFIX": "true"}
    )
    if (translated["GATEWAY_LOG_LEVEL"] or "").upper() == "CRITICAL":
        translated["GATEWAY_LOG_LEVEL"] = "ERROR"
    if environment.flag("GPT2GIGA_ENABLE_REASONING") and not environment.flag("GPT2GIGA_DISABLE_REASONING"):
        translated["GATEWAY_DEFAULT_EFFORT"] = "high"
    if size := environment.integer("GPT2GIGA_MAX_REQUEST_BODY_BYTES", 0):
        translated["GATEWAY_MAX_BODY_MB"] = str(math.ceil(size / MEGABYTE))
    return {name: value for name, value in translated.items() if value and environment.text(name) is None}


def warnings_for_ignored_variables(environment: Environment) -> list[str]:
    """One warning for each gpt2giga variable that has no effect here."""
    ignored = [name for name in environment.names() if name.startswith(PREFIX) and name not in EQUIVALENTS]
    messages = [f"{name} is ignored. docs/from-gpt2giga.md says what replaces it." for name in ignored]
    if environment.text("GPT2GIGA_API_KEY") and not environment.text("GATEWAY_API_KEY"):
        messages.append("GPT2GIGA_API_KEY is not required from clients, because GPT2GIGA_ENABLE_API_KEY_AUTH is false.")
    return messages


def _check_values(environment: Environment) -> None:
    """Check before translating, so that an error names the variable that the operator wrote."""
    environment.integer("GPT2GIGA_PORT", 0)
    environment.integer("GPT2GIGA_DEFAULT_MAX_TOKENS", 1, minimum=1)
    environment.number("GPT2GIGA_SHUTDOWN_TIMEOUT_SECONDS", 0)
    environment.flag("GPT2GIGA_PASS_MODEL")
    environment.flag("GPT2GIGA_DISABLE_REASONING")
    environment.choice("GPT2GIGA_GIGACHAT_API_MODE", ("v1", "v2"))
    environment.choice("GPT2GIGA_LOG_LEVEL", ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"))


def _is_production_mode(environment: Environment) -> bool:
    return environment.choice("GPT2GIGA_MODE", ("DEV", "PROD")) == "PROD"


def _translate_api_key(environment: Environment) -> dict[str, str | None]:
    key, required = environment.text("GPT2GIGA_API_KEY"), environment.flag("GPT2GIGA_ENABLE_API_KEY_AUTH")
    if _is_production_mode(environment):
        required = True
    if required and not (key or environment.text("GATEWAY_API_KEY")):
        raise ConfigError("GPT2GIGA_MODE=PROD or GPT2GIGA_ENABLE_API_KEY_AUTH requires a key. Set GATEWAY_API_KEY.")
    # The key is required unless it is explicitly turned off, because an operator who sets a key expects protection.
    return {"GATEWAY_API_KEY": None if required is False else key}


def _translate_https(environment: Environment) -> dict[str, str | None]:
    if not environment.flag("GPT2GIGA_USE_HTTPS") or environment.text("GATEWAY_TLS_CERT_FILE"):
        return {}
    if not environment.text("GPT2GIGA_HTTPS_CERT_FILE"):
        raise ConfigError("GPT2GIGA_USE_HTTPS is true, so set GPT2GIGA_HTTPS_CERT_FILE and GPT2GIGA_HTTPS_KEY_FILE.")
    return {name: environment.text(PREFIX + suffix) for suffix, name in _HTTPS.items()}


def _translate_cors(environment: Environment) -> dict[str, str | None]:
    lists = {name: environment.strings(PREFIX + suffix) for suffix, name in _CORS.items()}
    if _is_production_mode(environment):
        lists["GATEWAY_CORS_ORIGINS"] = tuple(origin for origin in lists["GATEWAY_CORS_ORIGINS"] if origin != "*")
    return {name: ",".join(items) for name, items in lists.items()}


def _reject_unsupported_restrictions(environment: Environment) -> None:
    text, flag = environment.text, environment.flag
    capabilities_hint = "Mark the feature unsupported in a profile's capabilities"
    keys_hint = "Give each client a key from `gateway keys`, so that only you can open /ui"
    restrictions = [
        (
            "PASS_TOKEN",
            flag("GPT2GIGA_PASS_TOKEN"),
            "Callers would use your GigaChat account instead of their own. Create keys with `gateway keys`",
        ),
        ("ENABLE_IMAGES", flag("GPT2GIGA_ENABLE_IMAGES") is False, capabilities_hint),
        ("DISABLE_BUILTIN_TOOL_MAPPING", flag("GPT2GIGA_DISABLE_BUILTIN_TOOL_MAPPING"), capabilities_hint),
        ("LOGS_IP_ALLOWLIST", environment.strings("GPT2GIGA_LOGS_IP_ALLOWLIST"), keys_hint),
        ("ADMIN_API_KEY", text("GPT2GIGA_ADMIN_API_KEY") and flag("GPT2GIGA_ADMIN_API_ENABLED"), keys_hint),
    ]
    for kind, megabytes in _ATTACHMENT_LIMITS.items():
        name, default = f"MAX_{kind}_SIZE_BYTES", megabytes * MEGABYTE
        restrictions.append((name, environment.integer(PREFIX + name, default) < default, "Set GATEWAY_MAX_BODY_MB"))
    errors = [
        f"{PREFIX}{name} is not supported, so its restriction would not be enforced. {hint}, then remove the variable."
        for name, is_active, hint in restrictions
        if is_active
    ]
    if errors:
        raise ConfigError("\n".join(errors))
