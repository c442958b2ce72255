"""`gateway usage`."""

import asyncio
from typing import Any

import click

from gateway.access.commands import describe_location, open_database
from gateway.access.usage.rows import row_as_dict
from gateway.cli import listing, time_param
from gateway.config.env_file import load_environment
from gateway.core.unicode import replace_lone_surrogates
from gateway.store.access_rows import UsageFilter, UsageRow
from gateway.store.database import Database

_GROUPS = {"key": "key", "alias": "alias", "day": "time"}
_SUMS = ("requests", "failed", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "cost")
_SHORT = ("at", "id", "key", "alias", "status", "input_tokens", "output_tokens", "total_ms", "error", "message")


def _groups(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    groups = tuple(dict.fromkeys(word.strip().lower() for value in values for word in value.split(",")))
    if not set(groups) <= _GROUPS.keys():
        raise click.BadParameter("choose among key, alias and day, as in --by day,key.")
    return groups


def _name(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    return name and replace_lone_surrogates(name)  # A shell can pass bytes that are no text.


@click.command("usage")
@click.option("--by", multiple=True, callback=_groups, metavar="GROUPS", help="key, alias, day.  [default: key]")
@click.option("--requests", type=click.IntRange(1, 10**6), metavar="N", help="List the last N requests, with no sums.")
@click.option("--since", type=time_param.TimeParam(ahead=False), help="Such as 24h, 7d or 2027-01-01, in UTC.")
@click.option("--until", type=time_param.TimeParam(ahead=False), help="Up to this time, which is left out.")
@click.option("--key", callback=_name, metavar="NAME", help="Only this key's requests.")
@click.option("--alias", callback=_name, metavar="ALIAS", help="Only the requests for this model.")
@click.option("--failed", is_flag=True, help="Only the requests that were refused, failed or were left.")
@listing.format_option
def command(by: tuple[str, ...], requests: int | None, style: str, **wanted: Any) -> None:
    """Show who used what, and why a request failed."""
    if by and requests:
        raise click.UsageError("--requests lists single requests, so leave out --by.")
    with open_database(load_environment()) as database:
        if requests:
            rows = _requests(database, UsageFilter(**wanted), requests)
            columns = _SHORT if style == "table" else UsageRow.__struct_fields__
        else:
            rows = _totals(database, UsageFilter(**wanted), by or ("key",), with_total=style == "table")
            columns = (*(by or ("key",)), *_SUMS)
    if style != "table":
        listing.show(rows, columns, style)
    elif rows:
        listing.show(rows, [name for name in columns if any(row[name] is not None for row in rows)], style)
    else:
        click.echo(f"The usage log in {describe_location(database)} has no such request.", err=True)


def _requests(database: Database, wanted: UsageFilter, most: int) -> list[listing.Row]:
    from gateway.store import usage

    entries = asyncio.run(database.read(usage.latest, wanted, most)) if database.exists() else []
    return [row_as_dict(entry) | {"at": time_param.as_text(entry.at / 1000)} for entry in reversed(entries)]


def _totals(database: Database, wanted: UsageFilter, by: tuple[str, ...], *, with_total: bool) -> list[listing.Row]:
    from gateway.store import usage

    groups = [_GROUPS[name] for name in by]
    # Not `transact`, whose lock would keep a running gateway from writing.
    sums = asyncio.run(database.read(usage.totals, wanted, groups)) if database.exists() else []
    rows: list[listing.Row] = [row | {"day": time_param.as_text(row.get("time", 0))[:10]} for row in sums]
    if with_total and len(rows) > 1:
        known = {name: [row[name] for row in rows if row[name] is not None] for name in _SUMS}
        total = {name: sum(values) if values else None for name, values in known.items()}
        rows.append({**dict.fromkeys(by, " "), by[0]: "(total)", **total})
    return rows
