"""`gateway setup`."""

import asyncio
import shlex
import shutil

import click

from gateway.cli.launch.model_checks import check_provider_servers
from gateway.cli.launch.options import add_agent_options, choose_wire_api, install_hint
from gateway.cli.launch.user_file import edit_file_with_backup
from gateway.cli.project_env import notify, trust_env_option
from gateway.cli.route_options import describe_missing_credential, route_flags_as_variables
from gateway.coding_agents.base import KEY_VARIABLE, CodingAgent, GatewayTarget, WireApi
from gateway.coding_agents.models import ServedModel, chat_models, choose_model, fetch_models
from gateway.config.built_in import default_api_mode
from gateway.config.env_file import process_variables_without_env_file
from gateway.config.project_env import load_project_environment
from gateway.config.settings import read_settings
from gateway.core.environment import Environment
from gateway.routing.table import RouteTable, load_routes
from gateway.transport.guard import is_url_without_secrets


@click.command("setup")
@add_agent_options
@click.option("--url", metavar="URL", help="The base URL of a running gateway, if it is not the one configured here.")
@click.option("--write", is_flag=True, help="Merge the settings into the agent's config file, and keep a backup.")
@trust_env_option
def command(
    agent: CodingAgent,
    config: str | None,
    providers: tuple[str, ...],
    model: str | None,
    wire_api: WireApi | None,
    url: str | None,
    write: bool,
    trust_env: bool,
) -> None:
    """Print the config that connects a coding agent to the gateway."""
    wire_api = choose_wire_api(agent, wire_api)
    file = agent.config_file(process_variables_without_env_file())  # The agent does not read .env.
    environment = load_project_environment(
        route_flags_as_variables(config, providers, [] if url else [model]),
        trust=trust_env,
        notify=notify,
        uses_listener=url is None,
    )
    key = environment.text(KEY_VARIABLE)
    if url is None:
        url = _configured_url(environment)
        routes = load_routes(environment)
        notes = [f"Keep `{_format_serve_command(config, providers, model, routes)}` running while you use it."]
        notes += filter(None, (describe_missing_credential(route, environment) for route in routes.all))
        asyncio.run(check_provider_servers(load_routes(environment), model, on_error=notify))
        models = asyncio.run(_fetch_configured_chat_models(routes, environment))
    else:
        if config or providers or not is_url_without_secrets(url := url.strip().rstrip("/")):
            raise click.UsageError(
                "--url takes a URL such as https://gateway.example.com/v1, "
                "and cannot be used with --config or --provider."
            )
        models, notes = fetch_models(url, key), []
    target = GatewayTarget(
        url=url, needs_key=bool(key), wire_api=wire_api, model=choose_model(models, model, environment), models=models
    )

    shell_lines = agent.shell_export_lines(target)
    if write:
        outcome = edit_file_with_backup(file, lambda text: agent.merge_config(text, target))
        if not shell_lines:
            notes.insert(0, f"{agent.program} now sends its requests to {url}")
    else:
        click.echo(agent.merge_config("", target), nl=False)
        outcome = f"Put these lines in {file}, or add --write to merge them into it."
    if key:
        notes.append(f"Export {KEY_VARIABLE} where you run {agent.program}: the key itself is not in the config.")
    if shell_lines:
        notes += [f"{agent.program} uses the gateway only in a shell that has these variables:", *shell_lines]
    if shutil.which(agent.program) is None:
        notes.append(install_hint(agent))
    click.echo("\n".join([outcome, *notes]), err=True)


async def _fetch_configured_chat_models(routes: RouteTable, environment: Environment) -> list[ServedModel]:
    """The models that `gateway serve` would offer with these settings."""
    async with routes.running():
        selections = await routes.selections(default_api_mode(environment))
    return chat_models(map(ServedModel.from_selection, selections))


def _format_serve_command(config: str | None, providers: tuple[str, ...], model: str | None, routes: RouteTable) -> str:
    words = ["gateway", "serve", *(("--config", config) if config else ())]
    for provider in providers:
        words += ("--provider", provider)
    if model and (route := routes.dynamic_route(model)) and route.profile.model_prefix:
        words += ("--model", model)
    return shlex.join(words)


def _configured_url(environment: Environment) -> str:
    """The URL that `gateway serve` will have with these settings."""
    settings = read_settings(environment)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    scheme = "https" if settings.certificate else "http"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{settings.port}/{default_api_mode(environment)}"
