"""`gateway explain`."""

import asyncio
import json
import platform
from importlib.metadata import version

import click
import msgspec

from gateway.access.commands import describe_location, open_database
from gateway.config.env_file import load_environment
from gateway.core.errors import ConfigError
from gateway.core.ids import REQUEST_ID
from gateway.diagnostics.capture.paths import capture_file
from gateway.diagnostics.explanation import explain, suggest_fix
from gateway.diagnostics.failure_log import read_failure

_LIBRARIES = ("httptools", "httpx", "msgspec", "starlette", "uvicorn")


def _extract_request_id(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    """The id may be pasted with the quotes or the full stop that surround it in a message."""
    if text is None:
        return None
    if match := REQUEST_ID.search(text.lower()):
        return match[0]
    raise click.BadParameter("give the id from the error message or the x-request-id header. It starts with req_.")


@click.command("explain")
@click.argument("request_id", required=False, callback=_extract_request_id)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the versions that a bug report needs.")
def command(request_id: str | None, as_json: bool) -> None:
    """Show why a request failed, and what the provider said.

    Without REQUEST_ID, it shows the last failure. Run it with the gateway's GATEWAY_DATA_DIR or GATEWAY_DATABASE_URL.
    """
    environment = load_environment()
    with open_database(environment) as database:
        record = asyncio.run(read_failure(database, request_id))
        if record is None:
            raise ConfigError(
                f"There is no failure{' with this id' if request_id else ''} in {describe_location(database)}. "
                "Use the same GATEWAY_DATA_DIR or GATEWAY_DATABASE_URL as the gateway. A failure is kept for "
                "GATEWAY_FAILURE_RETENTION_DAYS, and only if the request had a valid key."
            )
    capture = capture_file(environment, record.id)
    if as_json:
        versions = {
            "gateway": record.gateway_version,
            "python": platform.python_version(),
            "system": platform.platform(),
            **{name: version(name) for name in _LIBRARIES},
        }
        report = {
            **msgspec.to_builtins(record),
            "capture": capture and str(capture),
            "likely_fix": suggest_fix(record, capture),
            "versions": versions,
        }
        del report["gateway_version"]
        click.echo(json.dumps(report, indent=2))
    else:
        click.echo(explain(record, capture))
