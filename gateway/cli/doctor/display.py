"""Prints the report as text. Results go to stdout as soon as they are known, and progress goes to stderr."""

import shutil
import sys
import textwrap
from collections import Counter
from itertools import groupby

import click

from gateway.cli.doctor.matrix import CLIENTS
from gateway.cli.doctor.report import Matrix, PoolReport, Probe, Report, RequestCounts, RouteReport, Verdict
from gateway.core.rules import REFUSED_STATE, RULES, Effect

_COLOURS = {Verdict.PASS: "green", Verdict.WARNING: "yellow", Verdict.DECLINED: "yellow"}
_NOTE_PREFIXES = {
    Verdict.FAULT: "Gateway fault",
    Verdict.ERROR: "Provider error",
    Verdict.DECLINED: "Model error",
    Verdict.UNSUPPORTED: "Unsupported",
}
_ANSWERS = {True: "yes", False: "no", None: "?"}


class Display:
    def __init__(self, *, print_results: bool) -> None:
        """If `print_results` is false, nothing is printed to stdout, so that it holds only the JSON report."""
        self._print_results = print_results
        self._single_line_progress = sys.stderr.isatty()
        self._columns = shutil.get_terminal_size().columns

    def print_progress(self, message: str) -> None:
        if self._single_line_progress:
            self.clear_progress_line()
            click.echo(_replace_control_characters(message)[: self._columns - 1], nl=False, err=True)
        else:
            click.echo(_replace_control_characters(message), err=True)

    def clear_progress_line(self) -> None:
        if self._single_line_progress:
            click.echo("\r\x1b[K", nl=False, err=True)

    def print_planned_requests(self, test_name: str, aliases: list[str], counts: RequestCounts) -> None:
        text = f"The {test_name} will send up to {counts.planned} small requests to {', '.join(aliases)}."
        if counts.possible_repeats:
            text += f" Up to {counts.possible_repeats} are sent twice if the provider rejects the state it returned."
        self.clear_progress_line()
        click.echo(self._wrap_for_terminal(text, 0) + "\n", err=not self._print_results)

    def print_route(self, route: RouteReport) -> None:
        self._print_heading(f"Route {route.id}: {route.kind} at {route.base_url}" if route.id else "Configuration")
        for check in route.checks:
            self._print(
                f"  {check.name:<12}{_format_verdict(check.verdict, 9)}{self._wrap_for_terminal(check.detail, 23)}"
            )
        self._print()

    def print_pool(self, pool: PoolReport) -> None:
        self._print_heading(f"Pool {pool.alias}")
        width = max(len(member.name) for member in pool.members) + 2
        for member in pool.members:
            verdict, detail = _format_verdict(member.verdict, 9), self._wrap_for_terminal(member.detail, width + 11)
            self._print(f"  {_replace_control_characters(member.name):<{width}}{verdict}{detail}")
        self._print()

    def print_matrix(self, matrix: Matrix) -> None:
        self._print_heading(
            f"{matrix.alias} on {matrix.route}" + (f", API {matrix.api_mode}" if matrix.api_mode else "")
        )
        self._print(" " * 31 + "".join(f"{client.title:<13}" for client in CLIENTS))
        for (number, title), cells in groupby(matrix.cells, lambda cell: (cell.case, cell.title)):
            self._print(f"  {number}  {title:<26}" + "".join(_format_verdict(cell.verdict, 13) for cell in cells))
        notes: dict[str, dict[str, None]] = {}
        for cell in matrix.cells:
            if cell.verdict in _NOTE_PREFIXES:
                notes.setdefault(f"{_NOTE_PREFIXES[cell.verdict]}: {cell.detail}", {})[str(cell.case)] = None
            for rule in (RULES[name] for name in cell.rules):
                if rule.effect is Effect.LOSS or rule is REFUSED_STATE:
                    notes.setdefault(f"Adjusted by {rule.id}: {rule.reason}", {})[str(cell.case)] = None
        if notes:
            self._print()
        for note, cases in notes.items():
            self._print("  " + self._wrap_for_terminal(f"({', '.join(cases)}) {note}", 6))
        self._print()

    def print_probe(self, probe: Probe) -> None:
        for alias, trials in groupby(probe.trials, lambda trial: trial.alias):
            self._print_heading(f"{alias} on {probe.route}")
            for trial in trials:
                answer = _format_verdict(Verdict.FAIL, 6) if trial.failed else f"{_ANSWERS[trial.answer]:<6}"
                self._print(f"  {answer}{trial.question}")
                if trial.detail:
                    self._print(" " * 8 + self._wrap_for_terminal(trial.detail, 8))
            self._print()
        if probe.variables:
            self._print_snippet(
                "For the built-in route, in .env:", [f"{key}={value}" for key, value in probe.variables.items()]
            )
        if probe.profile_lines:
            heading = f"To merge into the profile {probe.route}:"
            if probe.variables:
                heading = "Or use a profile file, which can also hold the model's settings:"
            self._print_snippet(heading, [f"    {line}" for line in probe.profile_lines])

    def print_summary(self, report: Report) -> None:
        counts = Counter(cell.verdict for matrix in report.matrices for cell in matrix.cells)
        sentences = ["Nothing failed." if report.ok else f"{report.failures} failed."]
        if counts:
            sentences.append(f"Cases: {', '.join(f'{counts[each]} {each}' for each in Verdict if counts[each])}.")
        sentences.append(f"Requests to models: {report.requests.sent}.")
        self._print(click.style(" ".join(sentences), fg="green" if report.ok else "red"))

    def _print_snippet(self, heading: str, lines: list[str]) -> None:
        self._print_heading(heading)
        for line in ("", *lines, ""):
            self._print(_replace_control_characters(line))

    def _print_heading(self, text: str) -> None:
        self._print(click.style(_replace_control_characters(text), bold=True))

    def _print(self, line: str = "") -> None:
        if self._print_results:
            self.clear_progress_line()
            click.echo(line.rstrip())

    def _wrap_for_terminal(self, text: str, indent: int) -> str:
        """Wrap only on a terminal. In a pipe each result stays on one line, so that grep can find it."""
        if not sys.stdout.isatty():
            return _replace_control_characters(text)
        width = max(self._columns - indent, 30)
        lines = textwrap.wrap(_replace_control_characters(text), width, break_long_words=False, break_on_hyphens=False)
        return ("\n" + " " * indent).join(lines)


def _format_verdict(verdict: Verdict, width: int) -> str:
    word = verdict.upper() if verdict.is_failure else verdict.value
    colour = "red" if verdict.is_failure else _COLOURS.get(verdict)
    return click.style(word, fg=colour, dim=colour is None) + " " * (width - len(word))


def _replace_control_characters(text: str) -> str:
    """Replace control characters. Model names come from the provider, and must not control the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
