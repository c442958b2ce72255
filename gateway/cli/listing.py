"""Prints rows as a table, JSON or CSV. Text from callers is escaped, so a terminal or spreadsheet cannot run it."""

import csv
import io
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from gateway.core.unicode import escape_unprintable

Row = Mapping[str, Any]
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

format_option: Decorator = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    help="The output format.  [default: table]",
)


def show(rows: Sequence[Row], columns: Sequence[str], output_format: str) -> None:
    if output_format == "json":
        text = json.dumps([{name: row[name] for name in columns} for row in rows], indent=2, ensure_ascii=False)
        # JSON does not escape the control characters above U+007E, and a terminal would execute them.
        click.echo("".join(item if item.isprintable() or item == "\n" else json.dumps(item)[1:-1] for item in text))
    elif output_format == "csv":
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows(
            [columns, *([_format_csv_cell(row[name]) for name in columns] for row in rows)]
        )
        click.echo(buffer.getvalue(), nl=False)
    else:
        click.echo(_format_table(rows, columns))


def _format_table(rows: Sequence[Row], columns: Sequence[str]) -> str:
    lines = [[name.replace("_", " ").upper() for name in columns]]
    lines += [[_format_table_cell(row[name]) for name in columns] for row in rows]
    for index, name in enumerate(columns):
        width = max(len(line[index]) for line in lines)
        pad = str.rjust if any(isinstance(row[name], int | float) for row in rows) else str.ljust
        for line in lines:
            line[index] = pad(line[index], width)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _format_table_cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.4f}"
    return _cell_text(value) or "-"


def _format_csv_cell(value: object) -> object:
    if isinstance(value, int | float):
        return value
    # Without the apostrophe, a spreadsheet would run this text as a formula.
    return f"'{text}" if (text := _cell_text(value)).lstrip().startswith(("=", "+", "-", "@")) else text


def _cell_text(value: object) -> str:
    if isinstance(value, list | tuple):
        value = " ".join(value) if all(isinstance(item, str) for item in value) else json.dumps(value)
    return escape_unprintable("" if value is None else str(value))
