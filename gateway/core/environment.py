"""Environment variables, read as people type them: in any letter case, with stray spaces, or left empty."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from gateway.core.errors import ConfigError

Word = TypeVar("Word", bound=str)

_YES = ("true", "1", "yes", "on")
_NO = ("false", "0", "no", "off")


class Environment:
    def __init__(self, variables: Mapping[str, str]) -> None:
        # Sorted so that, of two spellings, the one in capitals wins.
        pairs = sorted(variables.items(), reverse=True)
        self._values = {name.upper(): value.strip() for name, value in pairs if value.strip()}

    def names(self) -> list[str]:
        return sorted(self._values)

    def text(self, name: str | None) -> str | None:
        return self._values.get(name.upper()) if name else None

    def flag(self, name: str) -> bool | None:
        value = self.text(name)
        if value is not None and value.lower() not in _YES + _NO:
            raise ConfigError(f"{name} must be true or false.")
        return None if value is None else value.lower() in _YES

    def choice(self, name: str, words: Sequence[Word]) -> Word | None:
        if (value := self.text(name)) is None:
            return None
        for word in words:
            if word.lower() == value.lower():
                return word
        raise ConfigError(f"{name} must be one of {', '.join(words)}.")

    def number(self, name: str, default: float, *, least: float = 0) -> float:
        try:
            number = float(self.text(name) or default)
        except ValueError:
            number = math.nan
        if not least <= number < math.inf:
            raise ConfigError(f"{name} must be a number, {least:g} or more, with a point for decimals and no unit.")
        return number

    def integer(self, name: str, default: int, *, least: int = 0) -> int:
        value = self.text(name) or str(default)
        if not value.isdecimal() or int(value) < least:
            raise ConfigError(f"{name} must be a whole number, {least} or more.")
        return int(value)

    def strings(self, name: str) -> tuple[str, ...]:
        """A list with commas, or a JSON array of strings."""
        words = (
            word.strip(" \t\"'") for word in (self.text(name) or "").removeprefix("[").removesuffix("]").split(",")
        )
        return tuple(word for word in words if word)
