"""Warnings about variables that are set but have no effect."""

from collections.abc import Sequence

from gateway.config import gpt2giga
from gateway.core.environment import Environment
from gateway.core.profile import Profile, ProviderKind
from gateway.core.variables import VARIABLES, Var

# Defaults for a GigaChat profile that reads GIGACHAT_CREDENTIALS, with the profile key that overrides each.
ACCOUNT_DEFAULTS = {
    "scope": Var.GIGACHAT_SCOPE,
    "auth_url": Var.GIGACHAT_AUTH_URL,
    "ca_bundle_file": Var.GIGACHAT_CA_BUNDLE_FILE,
}
_BUILT_IN_ONLY = {
    *(row for name, row in VARIABLES.items() if "GIGACHAT_" in name and not row.secret),
    Var.GATEWAY_PASS_MODEL,
    Var.GATEWAY_EMBEDDINGS_MODEL,
    Var.GATEWAY_DEFAULT_MAX_TOKENS,
    Var.GATEWAY_DEFAULT_EFFORT,
    Var.GATEWAY_DISABLE_REASONING,
} - {*ACCOUNT_DEFAULTS.values(), Var.GATEWAY_GIGACHAT_API_MODE, Var.GIGACHAT_USER}


def warnings_for_ignored_settings(environment: Environment, profiles: Sequence[Profile]) -> list[str]:
    warnings = gpt2giga.warnings_for_ignored_variables(environment)
    if not Var.GATEWAY_CONFIG.is_set(environment):
        return warnings
    if names := sorted(row.name for row in _BUILT_IN_ONLY if row.is_set(environment)):
        warnings.append(f"Ignoring {', '.join(names)}: with a profile file, such settings come from the profiles.")
    for profile in profiles:
        if profile.kind is not ProviderKind.GIGACHAT or profile.credential_env == Var.GIGACHAT_CREDENTIALS.name:
            continue
        in_use = (profile.gigachat.scope, profile.gigachat.auth_url, profile.tls.ca_file)
        for (key, row), value in zip(ACCOUNT_DEFAULTS.items(), in_use, strict=True):
            if row.is_set(environment) and environment.text(row.name) != value:
                warnings.append(
                    f"Profile {profile.id} ignores {row.name}, because it does not read GIGACHAT_CREDENTIALS. "
                    f"To change this setting, set {key} in the profile."
                )
    return warnings
