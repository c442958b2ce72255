"""The presets that the operator chose, with `--provider`, `--model` or their variables."""

import difflib
import re

from msgspec.structs import replace

from gateway.config.built_in import default_policy
from gateway.config.presets import PRESETS, preset_profile
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import Model, Profile
from gateway.core.variables import Var


def chosen_presets(environment: Environment) -> dict[str, str | None]:
    """Each chosen preset's name, and the URL that was given for it."""
    chosen: dict[str, str | None] = {}
    for item in Var.GATEWAY_PROVIDERS.read(environment):
        name, _, url = (part.strip() for part in item.partition("="))
        if (name := name.lower()) not in PRESETS:
            raise ConfigError(unknown_preset_message(name))
        if chosen.setdefault(name, url or None) != (url or None):
            raise ConfigError(f"The provider {name} is given with two URLs. For two such servers, use a profile file.")
    if not Var.GATEWAY_CONFIG.is_set(environment):
        for alias in Var.GATEWAY_PROVIDER_MODELS.read(environment):
            name, slash, _ = alias.partition("/")
            if slash and name in PRESETS:
                chosen.setdefault(name, None)
    return chosen


def unknown_preset_message(name: str) -> str:
    if name == "gigachat":
        return "GigaChat needs no preset. Set GIGACHAT_CREDENTIALS."
    if "://" in name:
        return "Give a provider's name before its URL, such as custom=URL."
    # Any other text may be a pasted secret, so it is not shown.
    shown = f" {name}" if re.fullmatch(r"[a-z._-]{1,16}", name) else " of that name"
    closest = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(name, PRESETS, 1))
    return f"There is no provider{shown}.{closest} The names are: {', '.join(PRESETS)}."


def preset_profiles(environment: Environment) -> list[Profile]:
    profiles = []
    policy = default_policy(environment)
    for name, url in chosen_presets(environment).items():
        profile = preset_profile(name, url, environment)
        models = tuple(replace(model, policy=policy) for model in profile.models)
        profiles.append(replace(profile, policy=policy, models=models))
    return profiles


def with_models_from_model_flag(profile: Profile, taken: set[str], environment: Environment) -> Profile:
    """Declares the models of `--model`, so that they are listed even if the provider does not list them."""
    prefix = profile.model_prefix
    if not (prefix and profile.dynamic) or profile.model_list == "complete":
        return profile
    named = (
        Model(alias=alias, upstream=alias.removeprefix(prefix), policy=profile.policy)
        for alias in dict.fromkeys(Var.GATEWAY_PROVIDER_MODELS.read(environment))
        if alias.startswith(prefix) and alias != prefix and alias not in taken
    )
    return replace(profile, models=(*profile.models, *named))


def other_providers_hint(environment: Environment) -> str:
    """For a user with no GigaChat credential. A key is never used only because it is in the environment."""
    keys = {
        preset.key_variable: name
        for name, preset in PRESETS.items()
        if preset.needs_key and environment.text(preset.key_variable)
    }
    hints = [f"To use the key in {variable}, add --provider {name}." for variable, name in keys.items()]
    return " ".join(hints) or "For another provider, add a flag such as --provider anthropic or --provider ollama."
