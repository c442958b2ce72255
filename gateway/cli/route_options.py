"""The options that choose the routes, and their checks. `serve`, `launch`, `setup` and `doctor` share them."""

from collections.abc import Iterable

import click

from gateway.cli.listing import Decorator
from gateway.config.presets import PRESETS
from gateway.config.providers import other_providers_hint
from gateway.core.environment import Environment
from gateway.core.profile import ProviderKind
from gateway.core.variables import Var
from gateway.routing.route import Route

provider_option: Decorator = click.option(
    "--provider",
    "providers",
    metavar="NAME[=URL]",
    multiple=True,
    help=f"Serve this provider's models as NAME/model. Repeatable. The names: {', '.join(PRESETS)}.",
)


def route_flags_as_variables(
    config: str | None, providers: Iterable[str], models: Iterable[str | None]
) -> dict[str, str | None]:
    """The flags, under the names of the variables that they override."""
    return {
        Var.GATEWAY_CONFIG.name: config,
        Var.GATEWAY_PROVIDERS.name: ",".join(providers) or None,
        Var.GATEWAY_PROVIDER_MODELS.name: ",".join(model for model in models if model and "/" in model) or None,
    }


def describe_missing_credential(route: Route, environment: Environment) -> str | None:
    """What to set, if the route has no credential. The built-in route also suggests other providers."""
    missing = route.handler.auth.missing_credential_message()
    if missing and route.profile.kind is ProviderKind.GIGACHAT and not Var.GATEWAY_CONFIG.is_set(environment):
        return f"{missing} {other_providers_hint(environment)}"
    return missing
