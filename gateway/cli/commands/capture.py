"""`gateway capture`."""

import asyncio
from pathlib import Path

import click

from gateway.core.errors import ConfigError
from gateway.core.unicode import escape_unprintable
from gateway.diagnostics.capture.format import read_capture, save_capture
from gateway.telemetry.log import start_logging


@click.group("capture")
def command() -> None:
    """Work with the files that --capture writes."""


@command.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="The file to write.")
def redact(file: Path, output: Path) -> None:
    """Replace all prose, arguments, results and attachments with filler.

    The new file still replays, and can be attached to a bug report. The command lists what is left in it.
    """
    from gateway.cli.replay import redact as redaction

    capture = read_capture(file)
    if output.exists() and output.samefile(file):
        raise ConfigError("The output would replace the original capture. Give -o another file name.")
    start_logging("ERROR")
    try:
        redacted = asyncio.run(redaction.redact(capture))
    except RecursionError:
        raise ConfigError(f"{file} has JSON that is nested too deeply to redact.") from None
    save_capture(redacted.capture, output)
    click.echo(f"Wrote {output}. Before you publish it, check what it still contains:")
    for line in redacted.left:
        click.echo(f"- {escape_unprintable(line)}")
    if not redacted.same_outcome:
        before, after = (
            f"{escape_unprintable(each.error or 'success')} after {len(each.upstream)} upstream request(s)"
            for each in (capture, redacted.capture)
        )
        click.echo(
            f"Warning: this file may not show your problem. The request ended with {before}, "
            f"and with filler it ends with {after}.",
            err=True,
        )
