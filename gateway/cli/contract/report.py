"""The result of a run, as text, JSON and JUnit XML. Evidence comes from the server, so it is always escaped."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from xml.etree import ElementTree

import click

from gateway.core.unicode import escape_unprintable


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NOT_SHOWN = "not shown"


_COLOURS = {Verdict.PASS: "green", Verdict.FAIL: "red", Verdict.NOT_SHOWN: "yellow"}


@dataclass
class ClauseResult:
    clause: str
    title: str
    in_adr: bool
    verdict: Verdict
    evidence: list[str]  # Each line names a request, and how it broke the clause.
    reason: str | None  # Why the clause was not shown.


@dataclass
class Report:
    url: str
    model: str
    ok: bool
    clauses: list[ClauseResult]
    notes: list[str]  # The requests that could not show what they were sent to show.

    def lines(self) -> Iterator[str]:
        for result in self.clauses:
            verdict = click.style(f"{result.verdict:<9}", fg=_COLOURS[result.verdict])
            yield f"{result.clause:<4} {verdict}  {result.title}" + (f". {result.reason}" if result.reason else "")
            yield from (f"{'':<16}- {escape_unprintable(line)}" for line in result.evidence)
        yield ""
        yield from (f"Not checked: {escape_unprintable(note)}" for note in self.notes)
        counts = Counter(result.verdict for result in self.clauses)
        yield f"{counts[Verdict.PASS]} passed, {counts[Verdict.FAIL]} failed, {counts[Verdict.NOT_SHOWN]} not shown."

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def to_junit(self) -> str:
        counts = Counter(result.verdict for result in self.clauses)
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=escape_unprintable(f"gateway contract {self.url} {self.model}"),
            tests=str(len(self.clauses)),
            failures=str(counts[Verdict.FAIL]),
            errors="0",
            skipped=str(counts[Verdict.NOT_SHOWN]),
        )
        for result in self.clauses:
            case = ElementTree.SubElement(
                suite, "testcase", classname="contract", name=f"{result.clause} {result.title}"
            )
            if evidence := [escape_unprintable(line) for line in result.evidence]:
                ElementTree.SubElement(case, "failure", message=evidence[0]).text = "\n".join(evidence)
            elif result.reason:
                ElementTree.SubElement(case, "skipped", message=result.reason)
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(escape_unprintable, self.notes))
        ElementTree.indent(root)
        return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
