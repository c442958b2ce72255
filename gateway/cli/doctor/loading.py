"""Loads the profiles as `serve` does, except that a missing variable fails only the route that needs it."""

from collections.abc import Iterable
from pathlib import Path

from gateway.config.profile_file.document import ProfileDocument
from gateway.config.profile_file.schema import ProfileSection
from gateway.config.settings import read_settings
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import Profile
from gateway.core.variables import Var
from gateway.routing.table import load_routes


def load_profiles_with_errors(
    environment: Environment,
) -> tuple[list[tuple[Profile, str | None]], dict[str, list[str]]]:
    """Return each profile with its error, if it has one, and the members of each pool.

    An error in the whole configuration is raised.
    """
    read_settings(environment)
    file = Var.GATEWAY_CONFIG.read(environment)
    missing = (
        {
            section.profile_id: _missing_variables(section, environment)
            for section in ProfileDocument(Path(file)).content.profiles
        }
        if file
        else {}
    )
    all_missing = {name for names in missing.values() for name in names}

    def error_of(profile: Profile) -> str | None:
        try:
            if own_missing := missing.get(profile.id):
                load_routes(_with_placeholder_credentials(all_missing - own_missing, environment))
        except ConfigError as error:
            return str(error)
        return None

    routes = load_routes(_with_placeholder_credentials(all_missing, environment))
    pools = {alias: [member.alias for member in pool.members] for alias, pool in routes.pools.items()}
    return [(route.profile, error_of(route.profile)) for route in routes.all], pools


def _missing_variables(section: ProfileSection, environment: Environment) -> set[str]:
    return {name for name in section.variables().values() if not environment.text(name)}


def _with_placeholder_credentials(names: Iterable[str], environment: Environment) -> Environment:
    """Add placeholder values so that the loader succeeds. They are never sent to a provider."""
    values = {name: environment.text(name) or "" for name in environment.names()}
    return Environment(values | dict.fromkeys(names, "unset"))
