"""Loads the profiles from the profile file. Without a file, the only profile is the built-in route."""

from pathlib import Path

from gateway.config.built_in import built_in_profile
from gateway.core.environment import Environment
from gateway.core.profile import Profile
from gateway.core.variables import Var


def configured_profiles(environment: Environment) -> list[Profile]:
    file = Var.GATEWAY_CONFIG.read(environment)
    if file is None:
        return [built_in_profile(environment)]
    from gateway.config.profile_file.load import load_profiles  # YAML is slow to import, and often not needed.

    return load_profiles(Path(file), environment)
