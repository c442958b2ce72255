"""The profiles to serve: those of the profile file or else the built-in route, and the chosen presets."""

from pathlib import Path

from gateway.config.built_in import built_in_profile, has_gigachat_credential
from gateway.config.providers import preset_profiles, with_models_from_model_flag
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import Configuration, Pool, Profile
from gateway.core.variables import Var


def configured_profiles(environment: Environment) -> list[Profile]:
    return read_configuration(environment).profiles


def read_configuration(environment: Environment) -> Configuration:
    pools: list[Pool] = []
    presets = preset_profiles(environment)
    if file := Var.GATEWAY_CONFIG.read(environment):
        # YAML is slow to import, and often not needed.
        from gateway.config.profile_file.load import load_profiles_and_pools

        loaded = load_profiles_and_pools(Path(file), environment)
        profiles, pools = loaded.profiles, loaded.pools
        for name in {profile.id for profile in profiles} & {preset.id for preset in presets}:
            raise ConfigError(f"{file} already has a profile named {name}. Rename it, or remove --provider {name}.")
    else:
        profiles = [built_in_profile(environment)] if has_gigachat_credential(environment) or not presets else []
    profiles += presets
    taken = {model.alias for profile in profiles for model in profile.models}
    taken |= {pool.alias for pool in pools}
    return Configuration([with_models_from_model_flag(profile, taken, environment) for profile in profiles], pools)
