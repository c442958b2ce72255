"""The arguments that `launch` and `setup` share."""

from collections.abc import Callable
from typing import Any

import click

from gateway.coding_agents import CLIENTS
from gateway.coding_agents.base import CodingAgent, WireApi

_OPTIONS = (
    click.argument(
        "client", type=click.Choice(list(CLIENTS), case_sensitive=False), callback=lambda _, __, name: CLIENTS[name]
    ),
    click.option("--config", metavar="FILE", help="A profile file. Without one, the built-in GigaChat route serves."),
    click.option("--model", metavar="ALIAS", help="The model to start on."),
    click.option("--websocket", "wire", flag_value="websocket", help="Codex: use a WebSocket in place of HTTP."),
    click.option("--responses", "wire", flag_value="responses", help="OpenCode: use Responses in place of Chat."),
)


def client_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def wire_of(client: CodingAgent, asked: WireApi | None) -> WireApi:
    if asked and asked not in client.wires:
        raise click.UsageError(f"--{asked} does not apply to {client.program}.")
    return asked or client.wires[0]


def how_to_install(client: CodingAgent) -> str:
    return f"{client.program} is not on the PATH. Install it with: npm install --global {client.package}"
