"""The arguments that `launch` and `setup` share."""

from collections.abc import Callable
from typing import Any

import click

from gateway.cli.route_options import provider_option
from gateway.coding_agents import AGENTS
from gateway.coding_agents.base import CodingAgent, WireApi

_OPTIONS = (
    click.argument(
        "agent", type=click.Choice(list(AGENTS), case_sensitive=False), callback=lambda _, __, name: AGENTS[name]
    ),
    click.option("--config", metavar="FILE", help="A profile file. Without one, the built-in GigaChat route is used."),
    provider_option,
    click.option("--model", metavar="ALIAS", help="The agent's default model. NAME/model also chooses that provider."),
    click.option("--websocket", "wire_api", flag_value="websocket", help="Codex: use a WebSocket instead of HTTP."),
    click.option("--responses", "wire_api", flag_value="responses", help="OpenCode: use Responses instead of Chat."),
)


def add_agent_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def choose_wire_api(agent: CodingAgent, requested: WireApi | None) -> WireApi:
    if requested and requested not in agent.wire_apis:
        raise click.UsageError(f"--{requested} does not apply to {agent.program}.")
    return requested or agent.wire_apis[0]


def install_hint(agent: CodingAgent) -> str:
    return f"{agent.program} is not on the PATH. Install it with: npm install --global {agent.package}"
