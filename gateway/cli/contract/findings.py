"""`Findings`: which clauses were checked, and which were broken."""

import json
from typing import NamedTuple

_QUOTE_LENGTH = 200


class Violation(NamedTuple):
    clause: str
    evidence: str


class Findings:
    def __init__(self, *, adr_only: bool = False) -> None:
        self._adr_only = adr_only
        self.checked: set[str] = set()
        self.violations: list[Violation] = []

    def require(self, clause: str, condition: object, evidence: str, *, extension: bool = False) -> bool:
        """Record one check. `extension` marks a requirement that this gateway adds to a clause of the ADR."""
        if not (extension and self._adr_only):
            self.checked.add(clause)
            if not condition:
                self.violations.append(Violation(clause, evidence))
        return bool(condition)


def quote(value: object) -> str:
    """A value from the server, shortened for use as evidence."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _QUOTE_LENGTH else f"{text[:_QUOTE_LENGTH]}..."
