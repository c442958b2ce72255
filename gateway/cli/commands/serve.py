"""`gateway serve`."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import click

from gateway.cli.capture_option import capture_option
from gateway.cli.route_options import describe_missing_credential, provider_option, route_flags_as_variables
from gateway.config.env_file import load_environment
from gateway.config.ignored import warnings_for_ignored_settings
from gateway.config.settings import read_api_key, read_settings
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.settings import MAX_WORKERS, Settings
from gateway.routing.table import RouteTable, load_routes
from gateway.server.app import App
from gateway.server.process import signals
from gateway.server.process.listener import listen, require_key_if_public, tls_context
from gateway.server.process.server import Server
from gateway.telemetry import export_telemetry
from gateway.telemetry.exporters import exporter_classes
from gateway.telemetry.log import log, start_logging


@click.command("serve")
@click.option("--config", metavar="FILE", help="A profile file. Without one, the built-in GigaChat route is used.")
@provider_option
@click.option(
    "--model", "models", metavar="NAME/MODEL", multiple=True, help="Serve this provider, and list this model."
)
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="The port. 0 picks a free one.  [default: 8090]")
@click.option("--workers", type=click.IntRange(1, MAX_WORKERS), help="The number of worker processes.  [default: 1]")
@capture_option
def command(
    config: str | None,
    providers: tuple[str, ...],
    models: tuple[str, ...],
    host: str | None,
    port: int | None,
    workers: int | None,
    capture: str | None,
) -> None:
    """Run the gateway. SIGHUP reloads the profiles. SIGTERM stops it, and lets running requests finish first."""
    if any("/" not in model for model in models):
        raise click.UsageError("--model takes a provider's name and a model, such as ollama/qwen3:8b.")
    flags = {**route_flags_as_variables(config, providers, models), "GATEWAY_CAPTURE": capture}
    run_server(partial(load_environment, **flags, GATEWAY_HOST=host, GATEWAY_PORT=port, GATEWAY_WORKERS=workers))


def run_server(
    read_environment: Callable[[], Environment], on_listening: Callable[[int], None] = lambda port: None
) -> None:
    """Serve until the process is stopped. `on_listening` gets the port as soon as it is open."""
    environment = read_environment()
    settings = read_settings(environment)
    _check_before_start(settings, environment)
    start_logging(settings.log_level, settings.log_format)

    def create_app(environment: Environment) -> App:
        # A worker that replaces a dead one must not accept a key that a reload has replaced.
        api_key = read_api_key(environment) or settings.api_key
        return App(environment, replace(settings, api_key=api_key), load_routes(environment))

    app = create_app(environment)
    listener = listen(settings)
    signals.block()
    click.echo(_format_banner(settings, listener.getsockname()[1], app.services.pipeline.routes, environment), err=True)
    for warning in warnings_for_ignored_settings(
        environment, [route.profile for route in app.services.pipeline.routes.all]
    ):
        log.warning("%s", warning)
    if app.captures:
        click.echo(f"  Capture is on: prompts and replies are written to {app.captures.path}", err=True)
    on_listening(listener.getsockname()[1])

    def serve(app: App, parent: int | None = None) -> None:
        with export_telemetry(environment):
            Server(app, settings, read_environment, parent).run([listener])

    if settings.workers == 1:
        serve(app)
    elif sys.platform != "win32":
        from gateway.server.process.workers import Workers

        # Each worker builds its own app: connections do not survive a fork, and the profiles may have been reloaded.
        Workers(settings.workers, lambda parent: serve(create_app(read_environment()), parent)).run()


def _check_before_start(settings: Settings, environment: Environment) -> None:
    """Find the errors that would otherwise appear only after the banner is printed."""
    require_key_if_public(settings, environment)
    exporter_classes(environment, "TRACES")
    exporter_classes(environment, "METRICS")
    if settings.certificate:
        tls_context(settings.certificate)
    if settings.workers > 1 and sys.platform == "win32":
        raise ConfigError("This system cannot fork workers. Leave out --workers.")


def _format_banner(settings: Settings, port: int, routes: RouteTable, environment: Environment) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    origin = f"{'https' if settings.certificate else 'http'}://{host}:{port}"
    lines = [f"Responses Gateway is at {origin}/v1 ({'with a key' if settings.api_key else 'no GATEWAY_API_KEY'})"]
    for route in routes.all:
        profile = route.profile
        lines.append(f"  {profile.id}: {profile.base_url}")
        if missing := describe_missing_credential(route, environment):
            lines.append(f"    {missing}")
        if not profile.tls.verify:
            lines.append("    TLS is not verified: others can intercept the key. Give a CA file instead.")
    return "\n".join([*lines, f"  The status page is at {origin}/ui"])
