"""`gateway launch`."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence

import click

from gateway.cli.launch.options import client_options, how_to_install, wire_of
from gateway.cli.launch.private_gateway import private_gateway
from gateway.coding_agents.base import KEY_VARIABLE, CodingAgent, GatewayTarget, WireApi
from gateway.coding_agents.models import choose_model, fetch_models
from gateway.config.env_file import load_environment
from gateway.core.errors import ConfigError
from gateway.routing.table import RouteTable, load_routes

_OWN_SECRETS = (
    *(KEY_VARIABLE, "GATEWAY_DATABASE_URL", "GATEWAY_TLS_KEY_PASSWORD", "GPT2GIGA_API_KEY"),
    *("GIGACHAT_CREDENTIALS", "GIGACHAT_ACCESS_TOKEN", "GIGACHAT_PASSWORD", "GIGACHAT_KEY_FILE_PASSWORD"),
)
_DESTINATIONS = re.compile(
    r"(GATEWAY|GPT2GIGA)_CONFIG|GIGACHAT_(BASE|AUTH)_URL|GATEWAY_DATABASE_URL|(HTTPS?|ALL)_PROXY"
)
_LOOPBACK_URL = re.compile(r"https?://(localhost|127\.0\.0\.1)(:\d+)?(/.*)?")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_THE_KEYBOARD, "SIGTERM", "SIGHUP")


@click.command("launch")
@client_options
@click.option("--trust-env", is_flag=True, help="Let the .env of this folder say where requests go.")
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
    inherited = dict(os.environ)  # Taken first: what is in .env is for the gateway alone.
    environment = load_environment(GATEWAY_CONFIG=config)
    from_file = {name: value for name, value in os.environ.items() if name not in inherited}
    destinations = {name: value for name, value in from_file.items() if _DESTINATIONS.fullmatch(name.upper())}
    if not trust_env:
        _check_env_file(destinations)
    routes = load_routes(environment)
    for route in routes.all:
        if missing := route.handler.missing_credential():
            raise ConfigError(missing)

    # The gateway gets the very values that were checked: its own reading of a `${NAME}` might differ.
    with private_gateway(environment, inherited | destinations) as gateway:
        offers = fetch_models(gateway.url, gateway.key)
        model = choose_model(offers, model, environment)
        target = GatewayTarget(url=gateway.url, keyed=True, wire=wire, model=model, offers=offers)
        words, more = client.for_one_run(target, arguments, inherited)
        status = _run([program, *words], {**_for_the_client(inherited, routes), **more, KEY_VARIABLE: gateway.key})
        gateway.keep_log = status not in (0, 128 + signal.SIGINT)
    if gateway.keep_log:
        click.echo(f"{client.program} ended with status {status}. The gateway's log is {gateway.log}", err=True)
    raise SystemExit(status)


def _check_env_file(destinations: Mapping[str, str]) -> None:
    """An agent is started in other people's projects, whose `.env` could take the user's key and play the model."""
    for name, value in destinations.items():
        # A profile file's name is a path, however much it looks like a URL.
        if value and (name.upper().endswith("_CONFIG") or not _LOOPBACK_URL.fullmatch(value)):
            raise ConfigError(
                f"The .env of this folder sets {name}, which decides where your key and your prompts go. "
                "If the file is your own, add --trust-env."
            )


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
