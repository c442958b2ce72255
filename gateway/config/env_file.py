"""Builds the `Environment`. Flags override exported variables, which override `.env` in the working folder."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from gateway.config.env_syntax import EnvLine, parse_env
from gateway.config.gpt2giga import translate_variables
from gateway.config.names import find_setting, is_profile_credential, reject_misspelled_names
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.variables import PATH

ENV_FILE = Path(".env")

_added_to_process: dict[str, str] = {}


def load_environment(**flags: object) -> Environment:
    """Read `.env` again and trust all of it. Each flag is passed under the name of the variable that it overrides."""
    return check_and_export_env_lines(parse_env(read_env_file()), flags)


def read_env_file() -> bytes:
    try:
        # A virtual environment is often a folder named .env, and some password managers provide the file as a pipe.
        return ENV_FILE.read_bytes() if ENV_FILE.is_file() or ENV_FILE.is_fifo() else b""
    except OSError as error:
        raise ConfigError(f".env cannot be read: {error.strerror}. Check its permissions.") from None


def process_variables_without_env_file() -> dict[str, str]:
    """The variables of this process, without those that came from `.env`."""
    return {name: value for name, value in os.environ.items() if _added_to_process.get(name) != value}


def check_and_export_env_lines(lines: Iterable[EnvLine], flags: Mapping[str, object]) -> Environment:
    """Check these lines, and add their values to `os.environ`. If a check fails, nothing changes."""
    exported = process_variables_without_env_file()
    exported_names = {name.upper() for name in exported}
    visible = dict(exported)
    values: dict[str, str] = {}
    problems: dict[EnvLine, str] = {}
    for line in lines:
        if not line.is_valid or any(find_setting(name) for name in line.possible_names()[1:]):
            raise line.syntax_error()
        value = line.expanded(visible)
        if line.name.upper() not in exported_names:
            _check_path_characters(line)
            _check_encoding(line)
            values[line.name] = value
            if problem := line.describe_secret_problem(visible):
                problems[line] = problem
        visible[line.name] = value

    environment = build_environment(exported | values, flags)
    for line, problem in problems.items():
        setting = find_setting(line.name)
        if (setting and setting.secret) or is_profile_credential(line.name, environment):
            raise line.error(f"The value of {line.name} {problem}")
    _export_to_os_environ(values, exported)
    return environment


def build_environment(variables: Mapping[str, str], flags: Mapping[str, object]) -> Environment:
    merged = {**variables, **{name: str(value) for name, value in flags.items() if value is not None}}
    environment = Environment(merged | translate_variables(Environment(merged)))
    reject_misspelled_names(environment)
    return environment


def _check_path_characters(line: EnvLine) -> None:
    setting = find_setting(line.name)
    if setting and setting.type is PATH and any(character < " " for character in line.value):
        raise line.error(
            f"The path {line.value!r} in {line.name} has a control character, because a backslash in double quotes "
            "starts an escape. Write the path without quotes."
        )


def _check_encoding(line: EnvLine) -> None:
    try:
        os.fsencode(line.value)
    except UnicodeEncodeError:
        raise line.error(f"{line.name} has characters that this locale cannot encode. Export PYTHONUTF8=1.") from None


def _export_to_os_environ(values: Mapping[str, str], exported: Mapping[str, str]) -> None:
    """Libraries read proxies and OTEL_* settings from `os.environ`. The values of an earlier read are removed."""
    for name in _added_to_process.keys() - exported.keys():
        os.environ.pop(name, None)
    _added_to_process.clear()
    _added_to_process.update(values)
    os.environ.update(values)
