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

_GROUPS = {"key": "key", "alias": "alias", "member": "member", "day": "time"}
_SUM_COLUMNS = (
    "requests",
    "failed",
    "input_tokens",
    "cached_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost",
    "recoveries",
    "unpriced",
)
_TABLE_COLUMNS = (
    "at",
    "id",
    "key",
    "alias",
    "member",
    "status",
    "input_tokens",
    "output_tokens",
    "total_ms",
    "error",
    "message",
    "refused",
)


def _parse_groups(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    groups = tuple(dict.fromkeys(word.strip().lower() for value in values for word in value.split(",")))
    if not set(groups) <= _GROUPS.keys():
        raise click.BadParameter("choose from key, alias, member and day, as in --by day,key.")
    return groups


def _replace_invalid_unicode(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    return name and replace_lone_surrogates(name)  # A shell can pass bytes that are not valid text.


@click.command("usage")
@click.option(
    "--by",
    multiple=True,
    callback=_parse_groups,
    metavar="GROUPS",
    help="Group by key, alias, member or day.  [default: key]",
)
@click.option(
    "--requests", type=click.IntRange(1, 10**6), metavar="N", help="List the last N requests instead of totals."
)
@click.option(
    "--since", type=time_param.TimeParam(in_future=False), help="The start: 24h, 7d or a UTC date like 2027-01-01."
)
@click.option("--until", type=time_param.TimeParam(in_future=False), help="The end, which is not included.")
@click.option("--key", callback=_replace_invalid_unicode, metavar="NAME", help="Only this key's requests.")
@click.option("--alias", callback=_replace_invalid_unicode, metavar="ALIAS", help="Only the requests for this model.")
@click.option("--failed", is_flag=True, help="Only the requests that were refused, failed or cancelled.")
@listing.format_option
def command(by: tuple[str, ...], requests: int | None, output_format: str, **filters: Any) -> None:
    """Show token usage by key, model or day, and why requests failed."""
    if by and requests:
        raise click.UsageError("--requests lists single requests, so leave out --by.")
    with open_database(load_environment()) as database:
        if requests:
            rows = _read_request_rows(database, UsageFilter(**filters), requests)
            columns = _TABLE_COLUMNS if output_format == "table" else UsageRow.__struct_fields__
        else:
            rows = _read_total_rows(
                database, UsageFilter(**filters), by or ("key",), with_total=output_format == "table"
            )
            columns = (*(by or ("key",)), *_SUM_COLUMNS)
    if output_format != "table":
        listing.show(rows, columns, output_format)
    elif rows:
        shown = [name for name in columns if any(row[name] is not None for row in rows)]
        unpriced = "cost" in shown and rows[-1].get("unpriced")  # The last row is the total.
        listing.show(rows, [name for name in shown if name != "unpriced" or unpriced], output_format)
        if unpriced:
            click.echo(f"\nCOST leaves out {unpriced:,} request(s) with no price or no reported tokens.")
    else:
        click.echo(f"The usage log in {describe_location(database)} has no matching requests.", err=True)


def _read_request_rows(database: Database, filters: UsageFilter, limit: int) -> list[listing.Row]:
    from gateway.store import usage

    entries = asyncio.run(database.read(usage.latest, filters, limit)) if database.exists() else []
    return [row_as_dict(entry) | {"at": time_param.format_time(entry.at / 1000)} for entry in reversed(entries)]


def _read_total_rows(
    database: Database, filters: UsageFilter, by: tuple[str, ...], *, with_total: bool
) -> list[listing.Row]:
    from gateway.store import usage

    groups = [_GROUPS[name] for name in by]
    # Not `write_blocking`, whose lock would block a running gateway's writes.
    sums = asyncio.run(database.read(usage.totals, filters, groups)) if database.exists() else []
    rows: list[listing.Row] = [row | {"day": time_param.format_time(row.get("time", 0))[:10]} for row in sums]
    if with_total and len(rows) > 1:
        known = {name: [row[name] for row in rows if row[name] is not None] for name in _SUM_COLUMNS}
        total = {name: sum(values) if values else None for name, values in known.items()}
        rows.append({**dict.fromkeys(by, " "), by[0]: "(total)", **total})
    return rows
