"""The process's environment, with the `.env` of the working folder under it."""

import os

from dotenv import load_dotenv

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError


def load_environment(**flags: object) -> Environment:
    """A flag that was given stands for the variable of its name, and wins over it."""
    try:
        # Into os.environ, where the libraries look for proxies and OTEL_* settings.
        load_dotenv(".env", encoding="utf-8-sig")
    except ValueError:
        raise ConfigError(".env is not UTF-8 text. Save it in that encoding.") from None
    except OSError as error:
        raise ConfigError(f".env cannot be read: {error.strerror}.") from None
    return Environment({**os.environ, **{name: str(value) for name, value in flags.items() if value is not None}})
