"""The process's environment, with the `.env` of the working folder under it, and gpt2giga's settings under both."""

import os

from dotenv import dotenv_values

from gateway.config.gpt2giga import translate_variables
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError

_from_file: dict[str, str] = {}


def load_environment(**flags: object) -> Environment:
    """A flag that was given stands for the variable of its name, and wins over it. Each call reads the file anew."""
    try:
        _export(dotenv_values(".env", encoding="utf-8-sig"))
    except ValueError:
        raise ConfigError(".env is not UTF-8 text. Save it in that encoding.") from None
    except OSError as error:
        raise ConfigError(f".env cannot be read: {error.strerror}.") from None
    variables = {**os.environ, **{name: str(value) for name, value in flags.items() if value is not None}}
    return Environment(variables | translate_variables(Environment(variables)))


def _export(values: dict[str, str | None]) -> None:
    """Into os.environ, where the libraries look for proxies and OTEL_* settings."""
    while _from_file:
        name, old = _from_file.popitem()
        if os.environ.get(name) == old:
            del os.environ[name]
    for name, value in values.items():
        if value is not None and name not in os.environ:
            os.environ[name] = _from_file[name] = value
