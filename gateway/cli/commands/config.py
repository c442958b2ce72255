"""`gateway config`."""

import click

from gateway.cli.route_options import describe_missing_credential
from gateway.config.env_file import load_environment
from gateway.config.ignored import warnings_for_ignored_settings
from gateway.config.settings import read_settings
from gateway.routing.table import load_routes
from gateway.store.settings import read_store_settings


@click.group("config")
def command() -> None:
    """Check the configuration."""


@command.command()
@click.argument("file", required=False)
@click.option("--config", metavar="FILE", help="The same as FILE.")
def check(file: str | None, config: str | None) -> None:
    """Check the settings and the profile file, without serving or contacting any provider."""
    environment = load_environment(GATEWAY_CONFIG=file or config)
    read_settings(environment)
    read_store_settings(environment)
    table = load_routes(environment)
    routes = table.all
    for warning in warnings_for_ignored_settings(environment, [route.profile for route in routes]):
        click.echo(warning, err=True)
    for route in routes:
        profile = route.profile
        click.echo(f"{profile.id}: {profile.kind} at {profile.base_url}")
        if missing := describe_missing_credential(route, environment):
            raise click.ClickException(missing)
        for model in profile.models:
            selection = route.select(model.alias, None)
            click.echo(f"  {model.alias}: {model.upstream}, {selection.context_window} tokens, {selection.status}")
        if profile.dynamic:
            click.echo(f"  {profile.model_prefix and profile.model_prefix + '*: '}every model that the account lists")
    for pool in table.pools.values():
        click.echo(f"{pool.alias}: a pool of {', '.join(member.alias for member in pool.members)}")
    click.echo("The configuration is valid.")
