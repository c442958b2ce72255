"""`gateway launch`."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence

import click

from gateway.cli.launch.options import client_options, how_to_install, wire_of
from gateway.cli.launch.private_gateway import private_gateway
from gateway.cli.project_env import notify, trust_env_option
from gateway.coding_agents.base import KEY_VARIABLE, CodingAgent, GatewayTarget, WireApi
from gateway.coding_agents.models import choose_model, fetch_models
from gateway.config.env_file import exported_variables
from gateway.config.ignored import ignored_settings
from gateway.config.project_env import load_project_environment
from gateway.core.errors import ConfigError
from gateway.core.variables import SECRET_NAMES
from gateway.routing.table import RouteTable, load_routes

# The agent may have a collector of its own, so it keeps the OTEL_* headers.
_OWN_SECRETS = ("GPT2GIGA_API_KEY", *(name for name in SECRET_NAMES if not name.startswith("OTEL_")))
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_THE_KEYBOARD, "SIGTERM", "SIGHUP")


@click.command("launch")
@client_options
@trust_env_option
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
def command(
    client: CodingAgent,
    config: str | None,
    model: str | None,
    wire: WireApi | None,
    trust_env: bool,
    arguments: tuple[str, ...],
) -> None:
    """Run a client on a gateway of its own.

    What follows -- goes to the client. Its config files are left alone, and the gateway stops when it does.
    """
    wire = wire_of(client, wire)
    program = shutil.which(client.program)
    if program is None:
        raise ConfigError(how_to_install(client))
    inherited = exported_variables()  # The agent gets nothing from .env.
    environment = load_project_environment({"GATEWAY_CONFIG": config}, trust=trust_env, notify=notify)
    routes = load_routes(environment)
    for warning in ignored_settings(environment, [route.profile for route in routes.all]):
        notify(warning)
    for route in routes.all:
        if missing := route.handler.missing_credential():
            raise ConfigError(missing)
        if not route.profile.tls.verify:
            notify(f"The TLS certificate of {route.profile.id} is not verified, so others can intercept your key.")

    with private_gateway(environment) as gateway:
        offers = fetch_models(gateway.url, gateway.key)
        model = choose_model(offers, model, environment)
        target = GatewayTarget(url=gateway.url, keyed=True, wire=wire, model=model, offers=offers)
        words, more = client.for_one_run(target, arguments, inherited)
        status = _run([program, *words], {**_for_the_client(inherited, routes), **more, KEY_VARIABLE: gateway.key})
        gateway.keep_log = status not in (0, 128 + signal.SIGINT)
    if gateway.keep_log:
        click.echo(f"{client.program} ended with status {status}. The gateway's log is {gateway.log}", err=True)
    raise SystemExit(status)


def _for_the_client(inherited: Mapping[str, str], routes: RouteTable) -> dict[str, str]:
    """An agent runs what a model tells it to, so it gets no credential that only the gateway needs."""
    names: list[str | None] = list(_OWN_SECRETS)
    for profile in (route.profile for route in routes.all):
        account = profile.gigachat
        names += (profile.credential_env, profile.tls.key_password_env, account.access_token_env, account.password_env)
    withheld = {name.upper() for name in names if name}
    variables = {name: value for name, value in inherited.items() if name.upper() not in withheld}
    # The clients would send even loopback traffic through the user's proxy.
    for name in ("NO_PROXY", "no_proxy"):
        listed = inherited.get(name) or inherited.get(name.swapcase())
        variables[name] = listed if listed == "*" else ",".join(filter(None, (listed, "127.0.0.1")))
    return variables


def _run(words: Sequence[str], variables: Mapping[str, str]) -> int:
    """Gives the exit status as a shell would."""
    try:
        process = subprocess.Popen(words, env=variables)
    except OSError as error:
        raise ConfigError(f"{words[0]} cannot be run: {error.strerror}.") from None

    def pass_on(number: int, _: object) -> None:
        # The terminal has told the client already, and a second Ctrl-C would make it quit.
        if not (signal.Signals(number).name in _FROM_THE_KEYBOARD and _in_the_foreground()):
            process.send_signal(number)

    # They stay in place afterwards, so that one Ctrl-C too many does not cut the gateway's stop short.
    for each in signal.Signals:
        if each.name in _PASSED_ON:
            signal.signal(each, pass_on)
    status = process.wait()
    return status if status >= 0 else 128 - status


def _in_the_foreground() -> bool:
    if os.name == "nt":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
