"""`gateway doctor`."""

import asyncio

import click
import msgspec

from gateway.cli.project_env import notify, trust_env_option
from gateway.cli.route_options import provider_option, route_flags_as_variables
from gateway.config.project_env import load_project_environment
from gateway.telemetry.log import start_logging


@click.command("doctor")
@click.option("--config", metavar="FILE", help="A profile file. Without one, the built-in GigaChat route is checked.")
@provider_option
@click.option("-m", "--model", "aliases", metavar="ALIAS", multiple=True, help="Test only this alias. Repeatable.")
@click.option("--all", "all_models", is_flag=True, help="Also test every model that a dynamic route lists.")
@click.option("--checks-only", is_flag=True, help="Only check the routes. This spends no tokens.")
@click.option("--probe", is_flag=True, help="Find the settings that a GigaChat account needs. Skips the other tests.")
@click.option("--api-mode", type=click.Choice(["v1", "v2"]), help="The GigaChat API, if the profile sets none.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@trust_env_option
def command(
    config: str | None,
    providers: tuple[str, ...],
    aliases: tuple[str, ...],
    all_models: bool,
    checks_only: bool,
    probe: bool,
    api_mode: str | None,
    as_json: bool,
    trust_env: bool,
) -> None:
    """Find out why a route fails, and what its models can do.

    Checks each route's settings, DNS, TLS, credential and model list. Then runs eight tool-calling tests, on
    Responses and on Chat Completions, with each alias that is configured. Exits with 1 if anything failed.
    """
    if aliases and all_models:
        raise click.UsageError("Give --model or --all, not both.")
    if checks_only and probe:
        raise click.UsageError("--probe spends tokens, so it cannot be used with --checks-only.")
    # Imported here, because `gateway --help` loads every command's module.
    from gateway.cli.doctor.display import Display
    from gateway.cli.doctor.run import DoctorOptions, DoctorRun

    flags = {**route_flags_as_variables(config, providers, aliases), "GATEWAY_GIGACHAT_API_MODE": api_mode}
    environment = load_project_environment(flags, trust=trust_env, notify=notify)
    start_logging("ERROR")  # Several tests expect an error, which would be logged as a warning.
    display = Display(print_results=not as_json)
    try:
        report = asyncio.run(
            DoctorRun(environment, DoctorOptions(aliases, all_models, checks_only, probe), display).run()
        )
    finally:
        display.clear_progress_line()
    display.print_summary(report)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(report)).decode())
    if not report.ok:
        raise SystemExit(1)
