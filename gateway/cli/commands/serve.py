"""`gateway serve`."""

import gc
import os
import socket

import click
import uvicorn

from gateway.cli.env_file import load_environment
from gateway.core.errors import ConfigError
from gateway.core.settings import Settings, read_settings
from gateway.routing.routes import Routes
from gateway.server.app import create_app
from gateway.server.gate import check_exposure
from gateway.telemetry.log import start_logging


@click.command("serve")
@click.option("--config", metavar="FILE", help="A profile file. Without one, the built-in GigaChat route serves.")
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="0 takes a free one.  [default: 8090]")
def command(config: str | None, host: str | None, port: int | None) -> None:
    """Serve the gateway."""
    environment = load_environment(GATEWAY_CONFIG=config, GATEWAY_HOST=host, GATEWAY_PORT=port)
    settings = read_settings(environment)
    check_exposure(settings)
    start_logging(settings.log_level)
    app = create_app(environment, settings)
    listener = _listen(settings)
    click.echo(_banner(settings, listener.getsockname()[1], app.state.pipeline.routes), err=True)
    # What is loaded by now lives for good, so the collector need not look at it again.
    gc.freeze()
    options = uvicorn.Config(app, access_log=False, log_config=None, server_header=False, proxy_headers=False)
    uvicorn.Server(options).run([listener])


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        number = getattr(error, "errno", None) or 0
        why = os.strerror(number) if number > 0 else "No such address"
        raise ConfigError(f"Cannot listen on {settings.host}:{settings.port}. {why}; see --host and --port.") from None


def _banner(settings: Settings, port: int, routes: Routes) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    lines = [f"Responses Gateway is at http://{host}:{port}/v1 ({'with a key' if settings.api_key else 'no key'})"]
    for route in routes.all:
        profile = route.profile
        lines.append(f"  {profile.id}: {profile.base_url}")
        if missing := route.handler.missing_credential():
            lines.append(f"    {missing}")
        if not profile.tls.verify:
            lines.append("    TLS is not verified: anyone on the way can read the key. Give a CA file instead.")
    return "\n".join(lines)
