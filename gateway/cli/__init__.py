"""The `gateway` command. Each subcommand is a module that is imported only when it runs, to keep startup fast."""

import importlib
import pkgutil
from typing import Any

import click

from gateway.core.errors import ConfigError


class _LazyCommands(click.Group):
    """Every module of `gateway.cli.commands` has a `command`. The module's name is the subcommand's name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        package = importlib.import_module("gateway.cli.commands")
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(package.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"gateway.cli.commands.{cmd_name.replace('-', '_')}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ("-h", "--help", "--version")):
            args = ["serve", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="responses-gateway")
def main() -> None:
    """Responses Gateway. Without a command, it runs `serve`."""
