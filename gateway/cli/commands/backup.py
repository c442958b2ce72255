"""`gateway backup`."""

from pathlib import Path

import click

from gateway.config.env_file import load_environment
from gateway.store.backup import back_up
from gateway.store.settings import read_store_settings


@click.command("backup")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def command(file: Path, force: bool) -> None:
    """Copy the SQLite database to FILE. The gateway may keep running."""
    settings = read_store_settings(load_environment())
    if settings.url:
        raise click.ClickException(
            "GATEWAY_DATABASE_URL is set, so the data is in PostgreSQL. Back it up with pg_dump."
        )
    if str(file) == "-":
        raise click.BadParameter("give a file name. A backup cannot go to standard output.", param_hint="FILE")
    back_up(settings.file, file, timeout=settings.timeout, overwrite=force)
    click.echo(
        f"Copied {settings.file} to {file}. The copy holds stored prompts and replies: keep it private.", err=True
    )
