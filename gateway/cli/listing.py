"""Rows on standard output, as a table, JSON or CSV. A caller's text stays text in each."""

import csv
import io
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

Row = Mapping[str, Any]
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

format_option: Decorator = click.option(
    "--format", "style", type=click.Choice(["table", "json", "csv"], case_sensitive=False), default="table"
)


def show(rows: Sequence[Row], columns: Sequence[str], style: str) -> None:
    if style == "json":
        text = json.dumps([{name: row[name] for name in columns} for row in rows], indent=2, ensure_ascii=False)
        # JSON leaves the controls above U+007E as they are, and a terminal would obey them.
        click.echo("".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text))
    elif style == "csv":
        sheet = io.StringIO()
        csv.writer(sheet, lineterminator="\n").writerows(
            [columns, *([_cell(row[name]) for name in columns] for row in rows)]
        )
        click.echo(sheet.getvalue(), nl=False)
    else:
        click.echo(_table(rows, columns))


def _table(rows: Sequence[Row], columns: Sequence[str]) -> str:
    lines = [[name.replace("_", " ").upper() for name in columns]]
    lines += [[_shown(row[name]) for name in columns] for row in rows]
    for index, name in enumerate(columns):
        width = max(len(line[index]) for line in lines)
        pad = str.rjust if any(isinstance(row[name], int | float) for row in rows) else str.ljust
        for line in lines:
            line[index] = pad(line[index], width)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _shown(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.4f}"
    return _text(value) or "-"


def _cell(value: object) -> object:
    if isinstance(value, int | float):
        return value
    # A spreadsheet would run it as a formula.
    return f"'{text}" if (text := _text(value)).lstrip().startswith(("=", "+", "-", "@")) else text


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        value = " ".join(value) if all(isinstance(each, str) for each in value) else json.dumps(value)
    text = "" if value is None else str(value)
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
