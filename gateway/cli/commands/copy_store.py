"""`gateway copy-store`."""

from pathlib import Path

import click

from gateway.config.env_file import load_environment
from gateway.store.settings import read_store_settings


@click.command("copy-store")
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
def command(file: Path | None) -> None:
    """Copy the SQLite database to PostgreSQL.

    The target is the empty database at GATEWAY_DATABASE_URL. The source is FILE, or the database in GATEWAY_DATA_DIR.
    It is not changed. Stop the gateway first, because what it writes after this command has started is not copied.
    """
    from gateway.store.copy import copy_store

    settings = read_store_settings(load_environment())
    if not settings.url:
        raise click.ClickException("Set GATEWAY_DATABASE_URL to the empty PostgreSQL database to copy into.")
    source = file or settings.file
    for table, count in copy_store(source, settings).items():
        click.echo(f"{table}: {count}")
    click.echo(
        f"Copied {source}, and the numbers of rows match. Start the gateway with GATEWAY_DATABASE_URL, "
        "then move that file away.",
        err=True,
    )
