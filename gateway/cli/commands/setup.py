"""`gateway setup`."""

import asyncio
import shutil

import click

from gateway.cli.launch.options import client_options, how_to_install, wire_of
from gateway.cli.launch.user_file import rewrite
from gateway.cli.project_env import notify, trust_env_option
from gateway.coding_agents.base import KEY_VARIABLE, CodingAgent, GatewayTarget, WireApi
from gateway.coding_agents.models import ServedModel, chat_models, choose_model, fetch_models
from gateway.config.built_in import default_api_mode
from gateway.config.env_file import exported_variables
from gateway.config.project_env import load_project_environment
from gateway.config.settings import read_settings
from gateway.core.environment import Environment
from gateway.routing.table import load_routes
from gateway.transport.guard import is_plain_url


@click.command("setup")
@client_options
@click.option("--url", metavar="URL", help="The base URL of a running gateway, in place of the one configured here.")
@click.option("--write", is_flag=True, help="Merge the lines into the client's config file, and keep a backup.")
@trust_env_option
def command(
    client: CodingAgent,
    config: str | None,
    model: str | None,
    wire: WireApi | None,
    url: str | None,
    write: bool,
    trust_env: bool,
) -> None:
    """Print the config that points a client at the gateway."""
    wire = wire_of(client, wire)
    file = client.config_file(exported_variables())  # The agent does not read .env.
    environment = load_project_environment(
        {"GATEWAY_CONFIG": config}, trust=trust_env, notify=notify, uses_listener=url is None
    )
    key = environment.text(KEY_VARIABLE)
    if url is None:
        url = _own_url(environment)
        offers = asyncio.run(_configured_models(environment))
        notes = [f"Keep `gateway serve{f' --config {config}' if config else ''}` running while you use it."]
    else:
        if config or not is_plain_url(url := url.strip().rstrip("/")):
            raise click.UsageError("--url takes a URL such as https://gateway.example.com/v1, and no --config.")
        offers, notes = fetch_models(url, key), []
    target = GatewayTarget(
        url=url, keyed=bool(key), wire=wire, model=choose_model(offers, model, environment), offers=offers
    )

    if write:
        outcome = rewrite(file, lambda text: client.configured(text, target))
        notes.insert(0, f"{client.program} now sends its requests to {url}")
    else:
        click.echo(client.configured("", target), nl=False)
        outcome = f"These lines belong in {file}; --write merges them into it."
    if key:
        notes.append(f"Export {KEY_VARIABLE} where you run {client.program}: the key itself is not in the config.")
    if shutil.which(client.program) is None:
        notes.append(how_to_install(client))
    click.echo("\n".join([outcome, *notes]), err=True)


async def _configured_models(environment: Environment) -> list[ServedModel]:
    """The models that `gateway serve` would offer with these settings."""
    routes = load_routes(environment)
    async with routes.running():
        selections = await routes.selections(default_api_mode(environment))
    return chat_models(map(ServedModel.from_selection, selections))


def _own_url(environment: Environment) -> str:
    """Where `gateway serve` will be, with these settings."""
    settings = read_settings(environment)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    scheme = "https" if settings.certificate else "http"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{settings.port}/{default_api_mode(environment)}"
