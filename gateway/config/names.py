"""Recognizes variable names: our settings, misspelled settings, and the credentials that a profile file names."""

import difflib
import re
from pathlib import Path

from gateway.config.gpt2giga import EQUIVALENTS
from gateway.config.presets import PRESETS
from gateway.config.providers import chosen_presets
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.variables import VARIABLES, Var, Variable

_SEPARATORS = re.compile(r"[_.-]")
_BY_LETTERS = {_SEPARATORS.sub("", name): name for name in VARIABLES if name.startswith("GATEWAY_")}


def find_setting(name: str) -> Variable[object, object] | None:
    """The setting with this name, or the one that this gpt2giga name stands for."""
    return VARIABLES.get(EQUIVALENTS.get(name.upper(), name.upper()))


def find_intended_setting_name(name: str) -> str | None:
    """The `GATEWAY_*` name that differs from this unknown name only in separators and at most one letter.

    A looser match would catch the names of other software, such as GATEWAY_DATABASE_USER or GATEWAY_HOST2.
    """
    letters = _SEPARATORS.sub("", name.upper())
    if find_setting(name) or not letters.isalpha():
        return None
    for candidate in difflib.get_close_matches(letters, _BY_LETTERS, n=1, cutoff=0.85):
        matching = sum(block.size for block in difflib.SequenceMatcher(None, letters, candidate).get_matching_blocks())
        if max(len(letters), len(candidate)) - matching <= 1:
            return _BY_LETTERS[candidate]
    return None


def reject_misspelled_names(environment: Environment) -> None:
    for name in environment.names():
        if (intended := find_intended_setting_name(name)) and not is_profile_credential(name, environment):
            raise ConfigError(f"{name} is not a setting. Did you mean {intended}? Rename the variable or unset it.")


def is_profile_credential(name: str, environment: Environment) -> bool:
    return any(name.upper() in names for names in profile_credential_variables(environment))


def profile_credential_variables(environment: Environment) -> list[set[str]]:
    """For each chosen preset, and each provider in the profile file, the variables that hold its credentials."""
    presets = [{PRESETS[name].key_variable} for name in chosen_presets(environment)]
    return presets + _credential_variables_in_profile_file(environment)


def _credential_variables_in_profile_file(environment: Environment) -> list[set[str]]:
    if (file := Var.GATEWAY_CONFIG.read(environment)) is None:
        return []
    from gateway.config.profile_file.document import ProfileDocument  # YAML is slow to import.

    try:
        sections = ProfileDocument(Path(file)).content.profiles
    except ConfigError:
        return []  # The command reports this error when it loads the profiles.
    by_provider: dict[object, set[str]] = {}
    for section in sections:
        names = by_provider.setdefault(
            (section.provider_kind, section.preset, section.dialect, section.base_url), set()
        )
        names.update(section.variables().values())
        if section.preset and not section.credential_env:
            names.add(PRESETS[section.preset].key_variable)
    return list(by_provider.values())
