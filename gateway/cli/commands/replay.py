"""`gateway replay`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.project_env import notify, trust_env_option
from gateway.cli.route_options import provider_option, route_flags_as_variables
from gateway.config.project_env import load_project_environment
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, ErrorCode
from gateway.core.unicode import escape_unprintable
from gateway.diagnostics.capture.format import Capture, read_capture, save_capture
from gateway.diagnostics.provider_text import message_with_provider_text
from gateway.telemetry.log import start_logging

if TYPE_CHECKING:
    from gateway.cli.replay.run import Replayed

# These depend on the moment of the request, and not on what it contained.
_NOT_REPLAYED = (ErrorCode.CLIENT_DISCONNECTED, ErrorCode.RATE_LIMIT_EXCEEDED, ErrorCode.INVALID_API_KEY)


@click.command("replay")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--update", is_flag=True, help="Write today's upstream requests and reply into the file.")
@click.option("--shrink", is_flag=True, help="Find the smallest part that the provider rejects. This calls it.")
@click.option("--yes", is_flag=True, help="With --shrink: do not ask before sending.")
@click.option("--config", metavar="FILE", help="With --shrink: a profile file. Without one, the built-in route.")
@provider_option
@click.option("--model", metavar="ALIAS", help="With --shrink: the alias to use, if not the capture's.")
@trust_env_option
def command(
    file: Path,
    update: bool,
    shrink: bool,
    yes: bool,
    config: str | None,
    providers: tuple[str, ...],
    model: str | None,
    trust_env: bool,
) -> None:
    """Run a captured request again, against the recorded provider.

    It needs no network, credential or settings. It exits with 0 if the upstream requests and the reply are as recorded,
    and otherwise prints a diff and exits with 1.
    """
    if update and shrink:
        raise click.UsageError("Give --update or --shrink, not both.")
    if not shrink and (yes or config or providers or model or trust_env):
        raise click.UsageError("--yes, --config, --provider, --model and --trust-env are only for --shrink.")
    # Imported here, because `gateway --help` loads every command's module.
    from gateway.cli.replay.compare import diff_captures
    from gateway.cli.replay.run import replay

    capture = read_capture(file)
    start_logging("ERROR")
    replayed = asyncio.run(replay(capture))
    if shrink:
        environment = load_project_environment(
            route_flags_as_variables(config, providers, [model]), trust=trust_env, notify=notify
        )
        _find_and_print_smallest_rejected_request(capture, replayed, environment, model, confirmed=yes)
        return
    diff = diff_captures(capture, replayed.capture)
    for line in diff:
        click.echo(escape_unprintable(line))
    if not diff:
        outcome = (
            f"The request fails with {escape_unprintable(capture.error)}." if capture.error else "The request succeeds."
        )
        click.echo(f"The upstream requests and the reply are as recorded. {outcome}")
    elif update and replayed.unanswered:
        raise ConfigError("The gateway now sends a request that the capture has no reply for. Capture it again.")
    elif update:
        save_capture(replayed.capture, file)
        click.echo(f"Updated {file}.")
    else:
        if capture.error in _NOT_REPLAYED:
            notify(f"The request ended with {capture.error}, which a replay cannot repeat.")
        raise SystemExit(1)


def _find_and_print_smallest_rejected_request(
    capture: Capture, replayed: "Replayed", environment: Environment, alias: str | None, *, confirmed: bool
) -> None:
    from gateway.cli.replay.live_provider import MAX_REQUESTS, LiveProvider, SearchStopped
    from gateway.cli.replay.shrink import Shrinker, describe_remaining_parts

    if not (capture.error and replayed.plans):
        raise ConfigError("No provider rejected a request for a reply in this capture, so there is nothing to shrink.")
    plan = replayed.plans[-1]
    form = capture.remembered.get("call_form", {}).get(0)
    provider = LiveProvider(
        environment, alias or plan.selection.model.alias, plan.selection.api_mode, str(form) if form else None
    )
    profile, model = provider.selection.profile, provider.selection.model
    notify(
        escape_unprintable(
            f"This sends up to {MAX_REQUESTS} requests with the capture's content to {model.upstream} at "
            f"{profile.base_url} (your route {profile.id}). Those that it accepts cost tokens."
        )
    )
    if not confirmed:
        click.confirm("Continue?", abort=True, err=True)
    shrinker = Shrinker(plan.turn, provider.is_rejected)

    async def search() -> str | None:
        """Returns why it stopped early, if it did."""
        try:
            if not await provider.is_rejected(plan.turn):
                return "The provider accepts this request now."
            await shrinker.run()
        except SearchStopped as stop:
            return escape_unprintable(str(stop))
        finally:
            await provider.close()
        return None

    stopped = asyncio.run(search())
    if provider.rejection is None:
        raise ConfigError(f"There is nothing to shrink. {stopped}")
    if stopped:
        notify(f"The search stopped early, so a smaller part may be enough. {stopped}")
    click.echo(f"After {provider.sent} requests, the smallest request that the provider still rejects has:\n")
    for line in list(describe_remaining_parts(shrinker.turn)) or [
        "only a greeting. So check the route's settings and the model's name."
    ]:
        click.echo(f"  {line}")
    click.echo(f"\n{escape_unprintable(message_with_provider_text(provider.rejection))}")
