"""`gateway contract`."""

import asyncio
import os
from pathlib import Path

import click
import httpx

from gateway.core.unicode import escape_unprintable


class _CannotRun(click.ClickException):
    exit_code = 2  # 1 means that a clause failed.


def _validate_base_url(context: click.Context, parameter: click.Parameter, value: str) -> str:
    try:
        url = httpx.URL(value.strip())
        valid = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) <= 65535
    except (httpx.InvalidURL, UnicodeError):
        valid = False
    if not valid:
        raise click.BadParameter("Give the server's base URL, such as http://127.0.0.1:8090/v1.")
    if url.userinfo or url.query or url.fragment:
        raise click.BadParameter("The URL cannot have a password, a query or a fragment. For a key, use --key-env.")
    return str(url).rstrip("/").removesuffix("/responses")


def _read_key_from_variable(context: click.Context, parameter: click.Parameter, variable: str | None) -> str | None:
    if variable is None:
        return None
    # The messages do not repeat the name, because it may be a key that was given by mistake.
    if not (key := os.environ.get(variable, "").strip()):
        raise click.BadParameter("This variable is not set, or is empty. Give the variable's name, not the key.")
    if not (key.isascii() and key.isprintable()):
        raise click.BadParameter("The key in this variable has a character that an HTTP header cannot contain.")
    return key


@click.command("contract")
@click.argument("url", callback=_validate_base_url)
@click.option("-m", "--model", "alias", metavar="ALIAS", required=True, help="The model to ask for.")
@click.option(
    "--key-env", "key", metavar="VARIABLE", callback=_read_key_from_variable, help="The variable that has the API key."
)
@click.option(
    "--provider-port",
    metavar="PORT",
    type=click.IntRange(1, 65535),
    help="Run a scripted provider on this loopback port, and also check how the server handles its faults.",
)
@click.option("--adr-only", is_flag=True, help="Check only what gpt2giga's ADR on Responses execution requires.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write the report as JUnit XML.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(min=1),
    default=120,
    show_default=True,
    help="The time limit of each request.",
)
def command(
    url: str,
    alias: str,
    key: str | None,
    provider_port: int | None,
    adr_only: bool,
    as_json: bool,
    junit: Path | None,
    timeout: int,
) -> None:
    """Test any Responses server against the contract.

    URL is the server's base URL, such as http://127.0.0.1:8090/v1. Each clause that can be seen from outside gets
    `pass`, `fail` or `not shown`. Exits with 1 if a clause fails, and with 2 if the test cannot run.
    """
    # Imported here, because `gateway --help` loads every command's module.
    from gateway.cli.contract.run import ContractRun
    from gateway.cli.contract.session import CannotRun

    if junit and not junit.parent.is_dir():
        raise click.BadParameter(f"The folder {junit.parent} does not exist.", param_hint="--junit")
    run = ContractRun(url, alias, key, provider_port, adr_only, timeout)
    provider = f" The scripted provider is at http://127.0.0.1:{provider_port}/v1." if provider_port else ""
    click.echo(f"Sending at most {len(run.cases)} requests to {url}, one at a time.{provider}", err=True)
    try:
        report = asyncio.run(run.run())
    except CannotRun as error:
        raise _CannotRun(escape_unprintable(str(error))) from None
    click.echo(report.to_json() if as_json else "\n".join(report.lines()))
    if junit:
        try:
            junit.write_text(report.to_junit(), encoding="utf-8")
        except OSError as error:
            raise _CannotRun(f"Cannot write {junit}: {error.strerror}.") from None
    if not report.ok:
        raise SystemExit(1)
