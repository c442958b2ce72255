"""gpt2giga's settings, restated as ours before anything reads them."""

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
_CORS = {f"CORS_ALLOW_{what}": f"GATEWAY_CORS_{what}" for what in ("ORIGINS", "METHODS", "HEADERS")}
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

# gpt2giga's own limits, in megabytes. Only a lower one was somebody's decision.
_ATTACHMENT_LIMITS = {"AUDIO_FILE": 35, "IMAGE_FILE": 15, "TEXT_FILE": 40, "AUDIO_IMAGE_TOTAL": 80}


def translate_variables(environment: Environment) -> dict[str, str]:
    """The variables of ours that gpt2giga's stand for, less those that are set already."""
    if not any(name.startswith(PREFIX) for name in environment.names()):
        return {}
    _refuse_lost_guards(environment)
    _check_values(environment)
    ours = {name: environment.text(PREFIX + theirs) for theirs, name in _RENAMED.items()}
    ours |= _key(environment) | _https(environment) | _cors(environment) | {"GATEWAY_ANY_PATH_PREFIX": "true"}
    if (ours["GATEWAY_LOG_LEVEL"] or "").upper() == "CRITICAL":
        ours["GATEWAY_LOG_LEVEL"] = "ERROR"
    if environment.flag("GPT2GIGA_ENABLE_REASONING") and not environment.flag("GPT2GIGA_DISABLE_REASONING"):
        ours["GATEWAY_DEFAULT_EFFORT"] = "high"
    if size := environment.integer("GPT2GIGA_MAX_REQUEST_BODY_BYTES", 0):
        ours["GATEWAY_MAX_BODY_MB"] = str(math.ceil(size / MEGABYTE))
    return {name: value for name, value in ours.items() if value and environment.text(name) is None}


def warnings(environment: Environment) -> list[str]:
    """One for each variable that does not do what it did."""
    unread = [name for name in environment.names() if name.startswith(PREFIX) and name not in EQUIVALENTS]
    found = [f"{name} is ignored. docs/from-gpt2giga.md says what takes its place." for name in unread]
    if environment.text("GPT2GIGA_API_KEY") and not environment.text("GATEWAY_API_KEY"):
        found.append("GPT2GIGA_API_KEY is not asked for, since GPT2GIGA_ENABLE_API_KEY_AUTH is false.")
    return found


def _check_values(environment: Environment) -> None:
    """Here, so that an error names the variable that the operator wrote."""
    environment.integer("GPT2GIGA_PORT", 0)
    environment.integer("GPT2GIGA_DEFAULT_MAX_TOKENS", 1, least=1)
    environment.number("GPT2GIGA_SHUTDOWN_TIMEOUT_SECONDS", 0)
    environment.flag("GPT2GIGA_PASS_MODEL")
    environment.flag("GPT2GIGA_DISABLE_REASONING")
    environment.choice("GPT2GIGA_GIGACHAT_API_MODE", ("v1", "v2"))
    environment.choice("GPT2GIGA_LOG_LEVEL", ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"))


def _is_prod(environment: Environment) -> bool:
    return environment.choice("GPT2GIGA_MODE", ("DEV", "PROD")) == "PROD"


def _key(environment: Environment) -> dict[str, str | None]:
    key, demanded = environment.text("GPT2GIGA_API_KEY"), environment.flag("GPT2GIGA_ENABLE_API_KEY_AUTH")
    if _is_prod(environment):
        demanded = True
    if demanded and not (key or environment.text("GATEWAY_API_KEY")):
        raise ConfigError("GPT2GIGA_MODE=PROD or GPT2GIGA_ENABLE_API_KEY_AUTH demands a key. Set GATEWAY_API_KEY.")
    # A key that nobody switched off is asked for: whoever wrote it down believes that it is.
    return {"GATEWAY_API_KEY": None if demanded is False else key}


def _https(environment: Environment) -> dict[str, str | None]:
    if not environment.flag("GPT2GIGA_USE_HTTPS") or environment.text("GATEWAY_TLS_CERT_FILE"):
        return {}
    if not environment.text("GPT2GIGA_HTTPS_CERT_FILE"):
        raise ConfigError("GPT2GIGA_USE_HTTPS is true, so set GPT2GIGA_HTTPS_CERT_FILE and GPT2GIGA_HTTPS_KEY_FILE.")
    return {name: environment.text(PREFIX + theirs) for theirs, name in _HTTPS.items()}


def _cors(environment: Environment) -> dict[str, str | None]:
    lists = {name: environment.strings(PREFIX + theirs) for theirs, name in _CORS.items()}
    if _is_prod(environment):
        lists["GATEWAY_CORS_ORIGINS"] = tuple(origin for origin in lists["GATEWAY_CORS_ORIGINS"] if origin != "*")
    return {name: ",".join(words) for name, words in lists.items()}


def _refuse_lost_guards(environment: Environment) -> None:
    text, flag = environment.text, environment.flag
    no_feature = "Mark the feature unsupported in a profile's capabilities"
    own_keys = "Give each client a key from `gateway keys`, so that only you can open /ui"
    guards = [
        (
            "PASS_TOKEN",
            flag("GPT2GIGA_PASS_TOKEN"),
            "Callers would spend your GigaChat account, not theirs. Issue keys",
        ),
        ("ENABLE_IMAGES", flag("GPT2GIGA_ENABLE_IMAGES") is False, no_feature),
        ("DISABLE_BUILTIN_TOOL_MAPPING", flag("GPT2GIGA_DISABLE_BUILTIN_TOOL_MAPPING"), no_feature),
        ("LOGS_IP_ALLOWLIST", environment.strings("GPT2GIGA_LOGS_IP_ALLOWLIST"), own_keys),
        ("ADMIN_API_KEY", text("GPT2GIGA_ADMIN_API_KEY") and flag("GPT2GIGA_ADMIN_API_ENABLED"), own_keys),
    ]
    for what, megabytes in _ATTACHMENT_LIMITS.items():
        name, usual = f"MAX_{what}_SIZE_BYTES", megabytes * MEGABYTE
        guards.append((name, environment.integer(PREFIX + name, usual) < usual, "Set GATEWAY_MAX_BODY_MB"))
    lost = [
        f"{PREFIX}{name} guarded something, and does not here. {cure}, then remove the variable."
        for name, in_force, cure in guards
        if in_force
    ]
    if lost:
        raise ConfigError("\n".join(lost))
