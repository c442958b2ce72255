"""The command line."""

from collections.abc import Callable, Mapping
from pathlib import Path

import click

from benchmarks import report
from benchmarks.measure import measure
from benchmarks.provider import providing
from benchmarks.subjects import SUBJECTS, Subject
from benchmarks.workloads import WORKLOADS, Workload

Command = Callable[..., None]


def some_of(flag: str, table: Mapping[str, object], default: str) -> Callable[[Command], Command]:
    """An option that picks entries of `table` by their names."""

    def pick(context: click.Context, parameter: click.Parameter, names: str) -> list[object]:
        choice = click.Choice(list(table))
        return [table[choice.convert(name, parameter, context)] for name in dict.fromkeys(names.split(","))]

    summary = f"Any of {', '.join(table)}, joined by commas."
    return click.option(flag, default=default, show_default=True, callback=pick, metavar="NAMES", help=summary)


@click.command()
@some_of("--workloads", WORKLOADS, default="small,stored,burst,agent")
@some_of("--subjects", SUBJECTS, default="gateway,gpt2giga")
@click.option("--quick", is_flag=True, help="Run for less time, and get rougher figures.")
@click.option("--json", "json_file", type=click.Path(dir_okay=False, path_type=Path), help="Also write JSON here.")
def main(workloads: list[Workload], subjects: list[Subject], quick: bool, json_file: Path | None) -> None:
    """Measure the gateway and its peers against a provider on loopback. Exits with 1 if any of them fails."""
    with providing() as provider:
        results = [measure(subject, workloads, provider, quick=quick) for subject in subjects]

    click.echo(report.as_markdown(results, workloads))
    if json_file:
        json_file.write_bytes(report.as_json(results, quick=quick))
    if any(result.failures for result in results):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
