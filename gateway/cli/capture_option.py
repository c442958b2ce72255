"""The `--capture` option of `serve` and `launch`."""

import click

from gateway.cli.listing import Decorator

capture_option: Decorator = click.option(
    "--capture",
    type=click.Choice(["off", "failures", "all"], case_sensitive=False),
    help="Write whole requests and replies to files, for `gateway replay`.",
)
