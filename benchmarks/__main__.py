"""The command line."""

from collections.abc import Callable, Mapping
from pathlib import Path

import click

from benchmarks import report
from benchmarks.measure import measure
from benchmarks.provider import providing
from benchmarks.results import LAST_RUN, Run, machine
from benchmarks.subjects import SUBJECTS, Subject
from benchmarks.workloads import WORKLOADS, Workload

Command = Callable[..., None]


def some_of(flag: str, table: Mapping[str, object]) -> Callable[[Command], Command]:
    """An option that picks entries of `table` by their names."""

    def pick(context: click.Context, parameter: click.Parameter, names: str) -> list[object]:
        choice = click.Choice(list(table))
        return [table[choice.convert(name, parameter, context)] for name in dict.fromkeys(names.split(","))]

    summary = f"Any of {', '.join(table)}, joined by commas.  [default: all]"
    return click.option(flag, default=",".join(table), callback=pick, metavar="NAMES", help=summary)


@click.command()
@some_of("--workloads", WORKLOADS)
@some_of("--subjects", SUBJECTS)
@click.option("--quick", is_flag=True, help="Run for less time, and get rougher figures.")
@click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, path_type=Path),
    default=LAST_RUN,
    show_default=True,
    help="Where the figures are kept.",
)
def main(workloads: list[Workload], subjects: list[Subject], quick: bool, json_file: Path) -> None:
    """Measure the gateway and its peers against a provider on loopback. Exits with 1 if any of them fails."""
    with providing() as provider:
        run = Run(machine(), quick, measure(subjects, workloads, provider, quick=quick))

    click.echo(report.as_markdown(run))
    run.save(json_file)
    if any(result.failures for result in run.results):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
