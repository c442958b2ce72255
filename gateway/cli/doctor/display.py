"""The report, for a person. Findings go to stdout as they come; progress goes to stderr."""

import shutil
import sys
import textwrap
from collections import Counter
from itertools import groupby

import click

from gateway.cli.doctor.matrix import CLIENTS
from gateway.cli.doctor.report import Matrix, Probe, Report, Requests, RouteReport, Verdict
from gateway.core.rules import REFUSED_STATE, RULES, Effect

_COLOURS = {Verdict.PASS: "green", Verdict.WARNING: "yellow", Verdict.DECLINED: "yellow"}
_WHOSE = {
    Verdict.FAULT: "A fault of the gateway's",
    Verdict.ERROR: "The provider's error",
    Verdict.DECLINED: "The model's doing",
    Verdict.UNSUPPORTED: "Unsupported",
}
_ANSWERS = {True: "yes", False: "no", None: "open"}


class Display:
    def __init__(self, *, findings: bool) -> None:
        """Without `findings`, stdout is left to the JSON."""
        self._findings = findings
        self._in_place = sys.stderr.isatty()
        self._columns = shutil.get_terminal_size().columns

    def progress(self, doing: str) -> None:
        if self._in_place:
            self.clear()
            click.echo(_plain(doing)[: self._columns - 1], nl=False, err=True)
        else:
            click.echo(_plain(doing), err=True)

    def clear(self) -> None:
        if self._in_place:
            click.echo("\r\x1b[K", nl=False, err=True)

    def announce(self, what: str, aliases: list[str], tally: Requests) -> None:
        text = f"The {what} will spend {tally.planned} small requests on {', '.join(aliases)}; fewer if it stops early."
        if tally.possible_repeats:
            text += f" Up to {tally.possible_repeats} are sent twice if the provider refuses its own state."
        self.clear()
        click.echo(self._wrapped(text, 0) + "\n", err=not self._findings)

    def route(self, route: RouteReport) -> None:
        self._heading(f"Route {route.id}: {route.kind} at {route.base_url}" if route.id else "Configuration")
        for check in route.checks:
            self._say(f"  {check.name:<12}{_mark(check.verdict, 9)}{self._wrapped(check.detail, 23)}")
        self._say()

    def matrix(self, matrix: Matrix) -> None:
        self._heading(f"{matrix.alias} on {matrix.route}" + (f", API {matrix.api_mode}" if matrix.api_mode else ""))
        self._say(" " * 31 + "".join(f"{client.title:<13}" for client in CLIENTS))
        for (number, title), cells in groupby(matrix.cells, lambda cell: (cell.case, cell.title)):
            self._say(f"  {number}  {title:<26}" + "".join(_mark(cell.verdict, 13) for cell in cells))
        notes: dict[str, dict[str, None]] = {}
        for cell in matrix.cells:
            if cell.verdict in _WHOSE:
                notes.setdefault(f"{_WHOSE[cell.verdict]}: {cell.detail}", {})[str(cell.case)] = None
            for rule in (RULES[name] for name in cell.rules):
                if rule.effect is Effect.LOSS or rule is REFUSED_STATE:
                    notes.setdefault(f"Adjusted by {rule.id}: {rule.reason}", {})[str(cell.case)] = None
        if notes:
            self._say()
        for note, cases in notes.items():
            self._say("  " + self._wrapped(f"({', '.join(cases)}) {note}", 6))
        self._say()

    def probe(self, probe: Probe) -> None:
        for alias, trials in groupby(probe.trials, lambda trial: trial.alias):
            self._heading(f"{alias} on {probe.route}")
            for trial in trials:
                answer = _mark(Verdict.FAIL, 6) if trial.failed else f"{_ANSWERS[trial.answer]:<6}"
                self._say(f"  {answer}{trial.question}")
                if trial.detail:
                    self._say(" " * 8 + self._wrapped(trial.detail, 8))
            self._say()
        if probe.variables:
            self._paste("For the built-in route, in .env:", [f"{key}={to}" for key, to in probe.variables.items()])
        if probe.profile_lines:
            heading = f"To merge into the profile {probe.route}:"
            if probe.variables:
                heading = "Or, with the model's settings, which need a profile file:"
            self._paste(heading, [f"    {line}" for line in probe.profile_lines])

    def summary(self, report: Report) -> None:
        counts = Counter(cell.verdict for matrix in report.matrices for cell in matrix.cells)
        words = ["Nothing failed." if report.ok else f"{report.failures} failed."]
        if counts:
            words.append(f"Cases: {', '.join(f'{counts[each]} {each}' for each in Verdict if counts[each])}.")
        words.append(f"Requests to models: {report.requests.sent}.")
        self._say(click.style(" ".join(words), fg="green" if report.ok else "red"))

    def _paste(self, heading: str, lines: list[str]) -> None:
        self._heading(heading)
        for line in ("", *lines, ""):
            self._say(_plain(line))

    def _heading(self, text: str) -> None:
        self._say(click.style(_plain(text), bold=True))

    def _say(self, line: str = "") -> None:
        if self._findings:
            self.clear()
            click.echo(line.rstrip())

    def _wrapped(self, text: str, indent: int) -> str:
        """In a pipe a finding stays on one line, where grep can find it."""
        if not sys.stdout.isatty():
            return _plain(text)
        width = max(self._columns - indent, 30)
        lines = textwrap.wrap(_plain(text), width, break_long_words=False, break_on_hyphens=False)
        return ("\n" + " " * indent).join(lines)


def _mark(verdict: Verdict, width: int) -> str:
    word = verdict.upper() if verdict.is_failure else verdict.value
    colour = "red" if verdict.is_failure else _COLOURS.get(verdict)
    return click.style(word, fg=colour, dim=colour is None) + " " * (width - len(word))


def _plain(text: str) -> str:
    """A provider chooses the names of its models, and they must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
