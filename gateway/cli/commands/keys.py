"""`gateway keys`."""

import asyncio
import math
import re
import time
from collections.abc import Callable
from typing import Any, cast, get_args

import click
import msgspec

from gateway.access.commands import describe_location, open_database
from gateway.access.keys import new_key, new_secret
from gateway.cli import listing, time_param
from gateway.config.env_file import load_environment
from gateway.core.context import OPERATOR
from gateway.server.protocols import KEY_SCOPES
from gateway.store.access_rows import ApiKey, Budget, KeyPolicy, Period
from gateway.store.database import Database

_COUNT = click.IntRange(1, 10**9)
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6}
_TABLE_COLUMNS = ("name", "state", "scopes", "limits", "spent", "expires")
_DATA_COLUMNS = (
    "name",
    "state",
    "created",
    "expires",
    "revoked",
    *KeyPolicy.__struct_fields__,
    "spent",
    "overlap_ends",
)


def _validate_key_name(_: click.Context, __: click.Parameter, name: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", name) or name.lower() == OPERATOR:
        raise click.BadParameter(f"use up to 64 letters, digits and _.@+-, only. The name {OPERATOR} is reserved.")
    return name


def _parse_comma_separated_names(_: click.Context, option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    items = tuple(dict.fromkeys(item.strip() for value in values for item in value.split(",")))
    # An empty shell variable must not make a key without restrictions.
    if not all(item and item.isprintable() for item in items):
        raise click.BadParameter("give names or patterns. An empty one is not allowed.")
    if option.name == "endpoints" and not set(items) <= set(KEY_SCOPES):
        raise click.BadParameter(f"choose from {', '.join(KEY_SCOPES)}.")
    return items


def _parse_budget(_: click.Context, __: click.Parameter, text: str | None) -> Budget | None:
    if text is None:
        return None
    periods = get_args(Period)
    match = re.fullmatch(rf"([0-9]{{1,12}}(?:\.[0-9]+)?)([km]?)/({'|'.join(periods)})", text.strip().lower())
    if not match or (tokens := round(float(match[1]) * _MULTIPLIERS[match[2]])) < 1:
        raise click.BadParameter(f"write it as 500000/day or 20M/month. The periods are {', '.join(periods)}.")
    return Budget(tokens, cast(Period, match[3]))


def _list_option(flag: str, name: str, metavar: str, help: str) -> listing.Decorator:
    return click.option(flag, name, multiple=True, callback=_parse_comma_separated_names, metavar=metavar, help=help)


def _require_future_timestamp(_: click.Context, __: click.Parameter, timestamp: float | None) -> int | None:
    if timestamp is not None and timestamp <= time.time():
        raise click.BadParameter("that time is in the past.")
    return None if timestamp is None else math.ceil(timestamp)


_POLICY_OPTIONS = (
    _list_option("--alias", "aliases", "PATTERN", "Allow only these models."),
    _list_option("--endpoint", "endpoints", "NAME", f"Allow only these endpoints: {', '.join(KEY_SCOPES)}."),
    _list_option("--tool", "tools", "PATTERN", "Allow only these tools in requests."),
    _list_option("--deny-tool", "denied_tools", "PATTERN", "Forbid these tools in requests."),
    click.option("--per-minute", type=_COUNT, metavar="N", help="The most requests in any 60 seconds."),
    click.option("--at-once", type=_COUNT, metavar="N", help="The most concurrent requests."),
    click.option(
        "--budget",
        callback=_parse_budget,
        metavar="TOKENS/PERIOD",
        help="A token budget, such as 500k/day or 20M/month.",
    ),
    click.option(
        "--expires",
        "expires_at",
        type=time_param.TimeParam(in_future=True),
        callback=_require_future_timestamp,
        help="When the key expires, such as 90d or 2027-06-30, in UTC.",
    ),
)
# For each of those options, its field and the value that removes the restriction.
_UNRESTRICTED: dict[str, dict[str, object]] = {
    "alias": {"aliases": ()},
    "endpoint": {"endpoints": ()},
    "tool": {"tools": ()},
    "deny-tool": {"denied_tools": ()},
    "per-minute": {"per_minute": None},
    "at-once": {"at_once": None},
    "budget": {"budget": None},
    "expires": {"expires_at": None},
}


def _add_policy_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_POLICY_OPTIONS):
        function = option(function)
    return function


@click.group("keys")
def command() -> None:
    """Manage API keys, so that each person or job has a separate one."""


@command.command()
@click.argument("name", callback=_validate_key_name)
@_add_policy_options
def create(name: str, expires_at: int | None, **policy: Any) -> None:
    """Create a key. Its secret is printed only once.

    An option that takes a name or a pattern can be repeated, or given a comma-separated list.
    """
    from gateway.store import keys

    secret, key = new_key(name, KeyPolicy(**policy), expires_at)
    environment = load_environment()
    with open_database(environment) as database:
        is_first = not database.write_blocking(keys.version)
        if not database.write_blocking(keys.add, key):
            raise click.ClickException(
                f"There is a key named {name}. Update, rotate or revoke it, or choose another name."
            )
    click.echo(secret)
    click.echo(
        f"This is the key of {name}. Copy it now: only its hash is kept, in {describe_location(database)}.", err=True
    )
    if is_first and not environment.text("GATEWAY_API_KEY"):
        note = "From now on a request needs a key. For /ui and /metrics, set GATEWAY_API_KEY and restart the gateway."
        click.echo(note, err=True)


@command.command()
@click.argument("name", callback=_validate_key_name)
@_add_policy_options
@click.option(
    "--clear", multiple=True, type=click.Choice(list(_UNRESTRICTED)), help="Remove this restriction. Repeatable."
)
def update(name: str, clear: tuple[str, ...], **options: Any) -> None:
    """Change a key's limits and permissions. Only those that you give are replaced.

    The key keeps its secret, its stored data and its budget usage.
    """
    from gateway.store import keys

    changes = {field: value for field, value in options.items() if value}
    for option in dict.fromkeys(clear):
        if changes.keys() & _UNRESTRICTED[option].keys():
            raise click.UsageError(f"Give --{option} or --clear {option}, not both.")
        changes |= _UNRESTRICTED[option]
    if not changes:
        raise click.UsageError("Give an option to change, such as --budget 2M/day or --clear budget.")
    with open_database(load_environment()) as database:
        if not (database.exists() and (key := database.write_blocking(keys.change, name, changes, time.time()))):
            raise _unknown_key_error(database)
    listing.show([_key_as_row(key)], _TABLE_COLUMNS, "table")
    click.echo(
        f"The key of {name} is updated. Every running gateway will apply the change within two seconds.", err=True
    )


@command.command()
@click.argument("name", callback=_validate_key_name)
@click.option(
    "--overlap", type=time_param.DurationParam(), help="How long the old secret still works, such as 30m or 7d."
)
def rotate(name: str, overlap: int | None) -> None:
    """Give a key a new secret, which is printed only once.

    The key keeps its limits, permissions, stored data and budget usage. Without --overlap, the old secret stops
    working now, and its running requests are cancelled.
    """
    from gateway.store import keys

    secret, digest = new_secret()
    until = math.ceil(time.time() + overlap) if overlap else None
    with open_database(load_environment()) as database:
        if not (database.exists() and (key := database.write_blocking(keys.rotate, name, digest, until))):
            raise _unknown_key_error(database)
    click.echo(secret)
    end = f"at {time_param.format_time(until)}" if until else "within two seconds"
    click.echo(f"This is the new secret of {name}. Copy it now. The old one stops working {end}.", err=True)
    if key.state(time.time()) == "expired":
        click.echo(f"The key has expired. Renew it with: gateway keys update {name} --expires TIME", err=True)


@command.command("list")
@listing.format_option
def list_keys(output_format: str) -> None:
    """List the keys, with their limits, permissions and budget usage."""
    from gateway.store import keys

    with open_database(load_environment()) as database:
        rows = [_key_as_row(key) for key in database.write_blocking(keys.list_all)] if database.exists() else []
    if rows or output_format != "table":
        listing.show(rows, _TABLE_COLUMNS if output_format == "table" else _DATA_COLUMNS, output_format)
    else:
        click.echo(
            f"There is no key in {describe_location(database)}. Create one with: gateway keys create NAME", err=True
        )


@command.command()
@click.argument("name", callback=_validate_key_name)
def revoke(name: str) -> None:
    """Revoke a key permanently, and cancel its running requests."""
    from gateway.store import keys

    with open_database(load_environment()) as database:
        if not (database.exists() and database.write_blocking(keys.revoke, name, int(time.time()))):
            raise _unknown_key_error(database)
    click.echo(f"The key of {name} is revoked. Every running gateway will refuse it within two seconds.", err=True)


@command.command()
@click.argument("name", callback=_validate_key_name)
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
def erase(name: str, yes: bool) -> None:
    """Erase the responses, conversations and files of every revoked key of this name. It cannot be undone."""
    from gateway.access.erasure import erase_files, erase_objects
    from gateway.store import keys

    environment = load_environment()
    with open_database(environment) as database:
        all_keys = database.write_blocking(keys.list_all) if database.exists() else []
        if not (revoked := [key for key in all_keys if key.name == name and key.revoked_at is not None]):
            location = describe_location(database)
            message = f"No revoked key has that name in {location}. Revoke it first. See: gateway keys list"
            raise click.ClickException(message)
        if not yes:
            click.confirm(f"Erase all data of {len(revoked)} revoked key(s) named {name}?", abort=True, err=True)
        click.echo(f"Erased {erase_objects(database, revoked)} response(s) and conversation(s).", err=True)
    deleted, failures = asyncio.run(erase_files(environment, revoked))
    click.echo(f"Deleted {deleted} file(s) at GigaChat.", err=True)
    if failures:
        raise click.ClickException("\n".join(["Some files may remain. Fix the cause, and run this again.", *failures]))


def _unknown_key_error(database: Database) -> click.ClickException:
    return click.ClickException(
        f"No key of that name was found in {describe_location(database)}, or it is revoked. See: gateway keys list"
    )


def _key_as_row(key: ApiKey) -> listing.Row:
    now, terms = time.time(), key.terms
    times = {"created": key.created_at, "expires": key.expires_at, "revoked": key.revoked_at}
    budget = terms.budget and f"{terms.budget.tokens}/{terms.budget.per}"
    scopes = {"alias": terms.aliases, "endpoint": terms.endpoints, "tool": terms.tools, "deny-tool": terms.denied_tools}
    limits = {"per-minute": terms.per_minute, "at-once": terms.at_once, "budget": budget}
    return {
        "name": key.name,
        "state": key.state(now),
        **{name: at and time_param.format_time(at) for name, at in times.items()},
        **msgspec.structs.asdict(terms),
        "overlap_ends": key.previous_expires_at and time_param.format_time(key.previous_expires_at),
        "budget": budget,
        "spent": key.spent_in_current_period(now) if budget else None,
        "scopes": [f"{name}={','.join(items)}" for name, items in scopes.items() if items],
        "limits": [f"{name}={limit}" for name, limit in limits.items() if limit],
    }
