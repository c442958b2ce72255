"""The `--trust-env` option of `launch`, `setup` and `doctor`."""

import click

from gateway.cli.listing import Decorator

trust_env_option: Decorator = click.option(
    "--trust-env", is_flag=True, help="Use every setting in this folder's .env. Remembered until the file changes."
)


def notify(message: str) -> None:
    click.echo(message, err=True)
