"""`gateway launch`."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

import click

from gateway.access.commands import open_database
from gateway.cli.capture_option import capture_option
from gateway.cli.launch.model_checks import check_model_suits_agent, check_provider_servers
from gateway.cli.launch.options import add_agent_options, choose_wire_api, install_hint
from gateway.cli.launch.private_gateway import private_gateway
from gateway.cli.project_env import notify, trust_env_option
from gateway.cli.route_options import describe_missing_credential, route_flags_as_variables
from gateway.coding_agents.base import KEY_VARIABLE, CodingAgent, GatewayTarget, WireApi
from gateway.coding_agents.models import choose_model, fetch_models
from gateway.config.env_file import process_variables_without_env_file
from gateway.config.ignored import warnings_for_ignored_settings
from gateway.config.project_env import load_project_environment
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.variables import SECRET_NAMES
from gateway.diagnostics.capture.paths import capture_file
from gateway.diagnostics.explanation import explain
from gateway.diagnostics.failure_log import read_failure
from gateway.routing.table import RouteTable, load_routes

# The agent may have a collector of its own, so it keeps the OTEL_* headers.
_GATEWAY_SECRETS = ("GPT2GIGA_API_KEY", *(name for name in SECRET_NAMES if not name.startswith("OTEL_")))
_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT")
_FORWARDED_SIGNALS = (*_KEYBOARD_SIGNALS, "SIGTERM", "SIGHUP")
_MAX_SEARCHED = 50  # Of the last requests, for one that failed.


@click.command("launch")
@add_agent_options
@capture_option
@trust_env_option
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
def command(
    agent: CodingAgent,
    config: str | None,
    providers: tuple[str, ...],
    model: str | None,
    wire_api: WireApi | None,
    capture: str | None,
    trust_env: bool,
    arguments: tuple[str, ...],
) -> None:
    """Run a coding agent with a temporary gateway.

    Arguments after -- go to the agent. Its config files are not changed. The gateway stops when the agent exits.
    """
    wire_api = choose_wire_api(agent, wire_api)
    program = shutil.which(agent.program)
    if program is None:
        raise ConfigError(install_hint(agent))
    inherited = process_variables_without_env_file()  # The agent gets nothing from .env.
    flags = {**route_flags_as_variables(config, providers, [model]), "GATEWAY_CAPTURE": capture}
    environment = load_project_environment(flags, trust=trust_env, notify=notify)
    routes = load_routes(environment)
    for warning in warnings_for_ignored_settings(environment, [route.profile for route in routes.all]):
        notify(warning)
    for route in routes.all:
        if missing := describe_missing_credential(route, environment):
            raise ConfigError(missing)
        if not route.profile.tls.verify:
            notify(f"The TLS certificate of {route.profile.id} is not verified, so others can intercept your key.")
    asyncio.run(check_provider_servers(routes, model, on_error=_raise_config_error))

    with private_gateway(environment) as gateway:
        models = fetch_models(gateway.url, gateway.key)
        model = choose_model(models, model, environment)
        check_model_suits_agent(agent, model, models, routes)
        target = GatewayTarget(
            url=gateway.url, needs_key=True, wire_api=wire_api, model=model, models=models, key=gateway.key
        )
        argv, extra_variables = agent.launch_arguments_and_variables(target, arguments, inherited)
        variables = {**_build_agent_environment(inherited, routes), **extra_variables, KEY_VARIABLE: gateway.key}
        with agent.temporary_config_files(target, inherited) as file_variables:
            status = _run_agent([program, *argv], variables | file_variables)
        gateway.keep_log = status not in (0, 128 + signal.SIGINT)
    _show_last_failure(environment, gateway.request_ids, agent_failed=gateway.keep_log)
    if gateway.keep_log:
        click.echo(f"{agent.program} ended with status {status}. The gateway's log is {gateway.log}", err=True)
    raise SystemExit(status)


def _raise_config_error(message: str) -> None:
    raise ConfigError(message)


def _show_last_failure(environment: Environment, request_ids: list[str], *, agent_failed: bool) -> None:
    """An interactive agent exits with 0 after an error, so a failure of its very last request is shown too."""
    candidates = request_ids[-_MAX_SEARCHED:] if agent_failed else request_ids[-1:]
    with suppress(ConfigError), open_database(environment) as database:
        for request_id in reversed(candidates):
            if record := asyncio.run(read_failure(database, request_id)):
                notify(f"The last request that failed:\n{explain(record, capture_file(environment, record.id))}")
                return


def _build_agent_environment(inherited: Mapping[str, str], routes: RouteTable) -> dict[str, str]:
    """An agent runs commands that a model chooses, so it must not get the gateway's credentials."""
    of_routes = (name for route in routes.all for name in route.profile.secret_variables())
    secret_names = {name.upper() for name in (*_GATEWAY_SECRETS, *of_routes)}
    variables = {name: value for name, value in inherited.items() if name.upper() not in secret_names}
    # The agents would send even loopback traffic through the user's proxy.
    for name in ("NO_PROXY", "no_proxy"):
        hosts = inherited.get(name) or inherited.get(name.swapcase())
        variables[name] = hosts if hosts == "*" else ",".join(filter(None, (hosts, "127.0.0.1")))
    return variables


def _run_agent(argv: Sequence[str], variables: Mapping[str, str]) -> int:
    """Return the exit status as a shell would report it."""
    try:
        process = subprocess.Popen(argv, env=variables)
    except OSError as error:
        raise ConfigError(f"{argv[0]} cannot be run: {error.strerror}.") from None

    def forward_signal(number: int, _: object) -> None:
        # The terminal has already sent this signal to the agent, and a second Ctrl-C would make it quit.
        if not (signal.Signals(number).name in _KEYBOARD_SIGNALS and _is_foreground_process()):
            process.send_signal(number)

    # The handlers stay after the agent exits, so that an extra Ctrl-C does not interrupt the gateway's shutdown.
    for member in signal.Signals:
        if member.name in _FORWARDED_SIGNALS:
            signal.signal(member, forward_signal)
    status = process.wait()
    return status if status >= 0 else 128 - status


def _is_foreground_process() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
