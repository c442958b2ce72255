"""`contracts/README.md`: the page that leads from each ADR to its clauses, and from those to tests and snapshots."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from contracts.markdown import table
from contracts.marks import Marks

ROOT = Path(__file__).parents[1]

_INTRODUCTION = """\
# From decisions to tests

`make contracts` writes this page from the ADRs, `clauses.yaml` and the tests' `clause` marks.
[The contract](../docs/contract.md) explains how to test a running server.
"""


class Decision(NamedTuple):
    file: str
    title: str
    clauses: list[str] | None  # None if the record has no "Clauses" section.

    @property
    def link(self) -> str:
        return f"[{self.title}](../{self.file})"


def read_decisions() -> list[Decision]:
    decisions = []
    for file in sorted((ROOT / "docs/adr").glob("*.md")):
        if file.name != "README.md":
            text = file.read_text(encoding="utf-8")
            _, heading, section = text.partition("\n## Clauses\n")
            clauses = re.findall(r"\b[A-Z]\d+\b", section) if heading else None
            decisions.append(Decision(f"docs/adr/{file.name}", text.splitlines()[0].removeprefix("# "), clauses))
    return sorted(decisions, key=lambda decision: (-len(decision.clauses or ()), decision.title))


def decision_gaps(clauses: dict[str, str]) -> Iterator[str]:
    for decision in read_decisions():
        if decision.clauses is None:
            yield f'{decision.file} has no "## Clauses" section. List its clauses there, or write "None."'
        for clause in decision.clauses or ():
            if clause not in clauses:
                yield f"{decision.file} names the clause {clause}, which does not exist."


def page(clauses: dict[str, str], marks: Marks) -> str:
    decisions = read_decisions()
    rows = (
        (decision.link, ", ".join(f"[{clause}](#{clause.lower()})" for clause in decision.clauses or ()) or "None")
        for decision in decisions
    )
    sections = [_INTRODUCTION, table(("Decision", "Clauses"), rows)]
    for clause, promise in clauses.items():
        sections.append(f"## {clause}\n\n{promise}\n")
        if links := [decision.link for decision in decisions if clause in (decision.clauses or ())]:
            sections.append(f"Decisions: {'; '.join(links)}.\n")
        sections.append("".join(_test_lines(sorted(marks.clauses[clause]), marks)))
    return "\n".join(sections)


def _test_lines(tests: list[str], marks: Marks) -> Iterator[str]:
    for file, group in groupby(tests, key=lambda test: test.partition("::")[0]):
        yield f"- [{file}](../{file})\n"
        for test in group:
            snapshots = ", ".join(map(_snapshot_link, sorted(marks.snapshots[test])))
            yield f"  - `{test.partition('::')[2]}`" + (f". Snapshots: {snapshots}\n" if snapshots else "\n")


def _snapshot_link(file: str) -> str:
    case = re.search(r"\[(.+)\]", file)
    return f"[{case[1] if case else 'the only case'}](../{quote(file)})"
