"""Reads environment variables. Letter case and surrounding spaces are ignored, and an empty value counts as unset."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from gateway.core.errors import ConfigError

Choice = TypeVar("Choice", bound=str)

_TRUE = ("true", "1", "yes", "on")
_FALSE = ("false", "0", "no", "off")


class Environment:
    def __init__(self, variables: Mapping[str, str]) -> None:
        # If two names differ only in letter case, this order makes the upper-case one win.
        pairs = sorted(variables.items(), reverse=True)
        self._values = {name.upper(): value.strip() for name, value in pairs if value.strip()}

    def names(self) -> list[str]:
        return sorted(self._values)

    def text(self, name: str | None) -> str | None:
        return self._values.get(name.upper()) if name else None

    def flag(self, name: str) -> bool | None:
        value = self.text(name)
        if value is not None and value.lower() not in _TRUE + _FALSE:
            raise ConfigError(f"{name} must be true or false.")
        return None if value is None else value.lower() in _TRUE

    def choice(self, name: str, items: Sequence[Choice]) -> Choice | None:
        if (value := self.text(name)) is None:
            return None
        for item in items:
            if item.lower() == value.lower():
                return item
        raise ConfigError(f"{name} must be one of {', '.join(items)}.")

    def number(self, name: str, default: float, *, minimum: float = 0) -> float:
        try:
            number = float(self.text(name) or default)
        except ValueError:
            number = math.nan
        if not minimum <= number < math.inf:
            raise ConfigError(f"{name} must be a number, {minimum:g} or more, with a point for decimals and no unit.")
        return number

    def integer(self, name: str, default: int, *, minimum: int = 0) -> int:
        value = self.text(name) or str(default)
        if not value.isdecimal() or int(value) < minimum:
            raise ConfigError(f"{name} must be a whole number, {minimum} or more.")
        return int(value)

    def strings(self, name: str) -> tuple[str, ...]:
        """A comma-separated list, or a JSON array of strings."""
        items = (
            item.strip(" \t\"'") for item in (self.text(name) or "").removeprefix("[").removesuffix("]").split(",")
        )
        return tuple(item for item in items if item)
