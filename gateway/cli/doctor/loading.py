"""The profiles, as a start would load them, except that a variable which is not set stops only its own route."""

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


def load(environment: Environment) -> list[tuple[Profile, str | None]]:
    """Each profile, with the loader's complaint about it. A fault of the whole configuration is raised."""
    read_settings(environment)
    file = Var.GATEWAY_CONFIG.read(environment)
    unset = (
        {keys.profile_id: _unset(keys, environment) for keys in ProfileDocument(Path(file)).content.profiles}
        if file
        else {}
    )
    all_unset = {name for names in unset.values() for name in names}

    def complaint(profile: Profile) -> str | None:
        try:
            if own := unset.get(profile.id):
                load_routes(_as_if_set(all_unset - own, environment))
        except ConfigError as error:
            return str(error)
        return None

    return [(route.profile, complaint(route.profile)) for route in load_routes(_as_if_set(all_unset, environment)).all]


def _unset(keys: ProfileSection, environment: Environment) -> set[str]:
    return {name for name in keys.variables().values() if not environment.text(name)}


def _as_if_set(names: Iterable[str], environment: Environment) -> Environment:
    """For the loader alone: no handler that connects is given these values."""
    values = {name: environment.text(name) or "" for name in environment.names()}
    return Environment(values | dict.fromkeys(names, "unset"))
