"""Parses `.env` into lines, and finds the lines that do not mean what their author intended."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dotenv.parser import parse_stream
from dotenv.variables import parse_variables

from gateway.core.errors import ConfigError

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_FIRST_WORD = re.compile(r"^[^\w#\n]*(?:(?:export|set)[ \t]+\W?|env:)?(\w+)", re.MULTILINE | re.IGNORECASE)
_SHELL_SYNTAX = re.compile(r"\$\(.*\)|^`.*`$|^\$[A-Z_][A-Z0-9_]*$")
_UNDECODABLE = "\ufffd"


@dataclass(frozen=True, slots=True)
class EnvLine:
    """One `NAME=value` entry. A quoted value can continue on later lines of the file."""

    number: int
    name: str
    value: str = field(repr=False)  # Without quotes. `${NAME}` is not expanded yet.
    source: str = field(repr=False)
    is_valid: bool

    @property
    def is_single_quoted(self) -> bool:
        return self.source.partition("=")[2].lstrip().startswith("'")

    @property
    def has_references(self) -> bool:
        return "${" in self.value and not self.is_single_quoted

    def possible_names(self) -> list[str]:
        """The first word of each line of the entry. An unclosed quote makes later lines a part of the entry."""
        return [word.upper() for word in _FIRST_WORD.findall(self.source)]

    def expanded(self, variables: Mapping[str, str]) -> str:
        if not self.has_references:
            return self.value
        return "".join(part.resolve(variables) for part in parse_variables(self.value))

    def describe_secret_problem(self, variables: Mapping[str, str]) -> str | None:
        """Why this value, if it is a secret, would differ from the one that its author meant."""
        if "\n" in self.source:
            return "continues on the next line. Check its quotes."
        if self.value not in self.source:
            return "has a backslash escape, which would change it. Write it without quotes."
        if self.is_single_quoted:
            return None
        if _SHELL_SYNTAX.search(self.value):
            return "has shell syntax, which is not run here. Write the value itself, in single quotes if it has a $."
        if any(not variables.get(name) for name in re.findall(r"\$\{([^}:]*)\}", self.value)):
            return "refers to a ${NAME} that is not set. Set that variable, or put the value in single quotes."
        return None

    def syntax_error(self) -> ConfigError:
        if _UNDECODABLE in self.source:
            return self.error("This line is not UTF-8 text. Save the file in that encoding.")
        return self.error("This line is not NAME=value. Check its name, its = sign and its quotes.")

    def error(self, message: str) -> ConfigError:
        return ConfigError(f".env:{self.number}: {message}")


def parse_env(content: bytes) -> list[EnvLine]:
    """Return the entries, including the invalid ones. Comments and empty lines are left out."""
    if b"\0" in content:
        raise ConfigError(".env is not UTF-8 text. Save it as UTF-8.")
    lines = []
    for name, value, original, failed in parse_stream(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace")):
        if name is None and not failed:
            continue
        source = original.string.strip()
        # The parser counts the empty lines before an entry as a part of it.
        number = original.line + original.string.partition(source)[0].count("\n")
        is_valid = bool(name and _NAME.fullmatch(name)) and value is not None and _UNDECODABLE not in value
        lines.append(EnvLine(number, name or "", value or "", source, is_valid))
    return lines
