"""Reads `.env` for `launch`, `setup` and `doctor`, which run in projects that other people wrote.

Such a file could send the user's key or prompts to any host. Until the user trusts it, only the lines that the
settings table allows are used.
"""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gateway.config import gpt2giga
from gateway.config.built_in import has_gigachat_credential
from gateway.config.env_file import (
    ENV_FILE,
    check_and_export_env_lines,
    process_variables_without_env_file,
    read_env_file,
)
from gateway.config.env_syntax import EnvLine, parse_env
from gateway.config.names import find_intended_setting_name, find_setting, profile_credential_variables
from gateway.config.providers import chosen_presets
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.variables import VARIABLES, InProject, Var, Variable
from gateway.store.settings import StoreSettings

_HOW_TO_TRUST = "If this .env is your own, add --trust-env once."
_REPORTED_PREFIXES = ("OTEL_", "SSL_", gpt2giga.PREFIX)
_GIGACHAT_CREDENTIALS = {Var.GIGACHAT_CERT_FILE.name} | {
    name for name, row in VARIABLES.items() if row.in_project is InProject.CREDENTIAL and name.startswith("GIGACHAT_")
}


def load_project_environment(
    flags: Mapping[str, object], *, trust: bool, notify: Callable[[str], None], uses_listener: bool = False
) -> Environment:
    """`notify` gets messages for the user. `uses_listener` is for a command that needs the configured host and port."""
    content = read_env_file()
    lines = parse_env(content)
    if not lines:
        return check_and_export_env_lines(lines, flags)
    # Both are computed first, because the file could change HOME.
    record, digest = _trust_record_path(), hashlib.sha256(content).hexdigest().encode()
    if trust:
        _save_trust(record, digest, notify)
    elif not _is_trusted(record, digest):
        given = process_variables_without_env_file() | {
            name: str(value) for name, value in flags.items() if value is not None
        }
        lines = _select_allowed_lines(lines, given, uses_listener, notify)
    return check_and_export_env_lines(lines, flags)


def _select_allowed_lines(
    lines: Sequence[EnvLine], given: Mapping[str, str], uses_listener: bool, notify: Callable[[str], None]
) -> list[EnvLine]:
    """`given` holds what the user set: exported variables and flags."""
    user = Environment({**given, **gpt2giga.translate_variables(Environment(given))})
    given_names = {*map(str.upper, given), *user.names()}
    providers = [_GIGACHAT_CREDENTIALS, *profile_credential_variables(user)]
    # A GigaChat credential would add the built-in route beside the presets, and it takes every name without a prefix.
    only_presets = chosen_presets(user) and not (Var.GATEWAY_CONFIG.is_set(user) or has_gigachat_credential(user))

    def permission_of(name: str) -> InProject | None:
        if setting := find_setting(name):
            if only_presets and setting.in_project is InProject.CREDENTIAL and setting.name in _GIGACHAT_CREDENTIALS:
                return InProject.IGNORED
            return None if setting.in_project is InProject.LISTENER and not uses_listener else setting.in_project
        if any(name in names for names in providers):
            return InProject.CREDENTIAL
        return InProject.IGNORED if name.startswith(_REPORTED_PREFIXES) or find_intended_setting_name(name) else None

    allowed, credentials, ignored, refused = [], [], [], []
    for line in lines:
        if not line.is_valid:
            if any(permission_of(name) not in (None, InProject.IGNORED) for name in line.possible_names()):
                raise line.syntax_error()
            continue
        permission, setting = permission_of(line.name.upper()), find_setting(line.name)
        name = setting.name if setting else line.name.upper()
        if permission is None or not line.value.strip():
            continue
        if permission is InProject.CREDENTIAL:
            same_provider = {name}.union(*(names for names in providers if name in names))
            if exported := sorted(filter(user.text, same_provider)):
                if line.value != user.text(name):
                    notify(f"{line.name} in .env is not used, because you exported {', '.join(exported)}.")
                continue
        if name in given_names:
            continue
        if permission is InProject.IGNORED:
            ignored.append(line.name)
        elif permission in (InProject.REFUSED, InProject.LISTENER):
            if not (setting and _has_default_value(setting, line.value)):
                refused.append(line.name)
        elif line.has_references:
            raise line.error(f"{line.name} has a ${{NAME}}, and this file may not read your variables. {_HOW_TO_TRUST}")
        else:
            allowed.append(line)
            if permission is InProject.CREDENTIAL:
                credentials.append(line.name)
    if refused:
        raise ConfigError(
            f"The .env in this folder sets {', '.join(refused)}. A project may not set that, because it affects "
            f"where your key and your prompts go, or how they are protected. {_HOW_TO_TRUST}"
        )
    if credentials:
        notify(f"Using {', '.join(credentials)} from the .env in this folder, because you exported no such credential.")
    if ignored:
        notify(f"Not using {', '.join(ignored)} from the .env in this folder. {_HOW_TO_TRUST}")
    return allowed


def _has_default_value(setting: Variable[object, object], value: str) -> bool:
    try:
        return setting.read(Environment({setting.name: value})) == setting.default
    except ConfigError:
        return False


def _trust_record_path() -> Path:
    """Trust is given for one folder, because the same text in another folder names other files."""
    name = hashlib.sha256(os.fsencode(ENV_FILE.absolute())).hexdigest()
    return StoreSettings().folder / "trusted-env" / name


def _is_trusted(record: Path, digest: bytes) -> bool:
    try:
        return record.read_bytes() == digest
    except OSError:
        return False


def _save_trust(record: Path, digest: bytes, notify: Callable[[str], None]) -> None:
    try:
        for folder in (record.parent.parent, record.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.write_bytes(digest)
    except OSError as error:
        notify(f"--trust-env applies to this run only, because {record.parent} cannot be written: {error.strerror}.")
