"""All that a run found. `--json` prints these as they are, so their fields are public."""

from enum import StrEnum

from msgspec import Struct


class Verdict(StrEnum):
    PASS = "pass"
    WARNING = "warning"
    FAIL = "fail"  # Of a route's check.
    FAULT = "fault"  # Ours: the envelope differs, or a bad call got through.
    ERROR = "error"  # The provider's.
    DECLINED = "declined"  # The model's.
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.FAIL, Verdict.FAULT, Verdict.ERROR)


class CheckEnded(Exception):
    """Ends a check or a case before it has passed."""

    def __init__(self, verdict: Verdict, detail: str) -> None:
        super().__init__(detail)
        self.verdict = verdict
        self.detail = detail


class Check(Struct):
    name: str
    verdict: Verdict
    detail: str = ""


class RouteReport(Struct):
    id: str | None  # None where the configuration as a whole does not load.
    kind: str | None
    base_url: str | None
    checks: list[Check]

    @property
    def failure(self) -> Check | None:
        return next((check for check in self.checks if check.verdict.is_failure), None)


class CaseResult(Struct):
    case: int
    title: str
    protocol: str
    verdict: Verdict
    detail: str
    rules: list[str]  # Those that adjusted its requests.


class Matrix(Struct):
    alias: str
    route: str
    api_mode: str | None
    cells: list[CaseResult]


class ProbeResult(Struct):
    alias: str
    question: str
    answer: bool | None  # None if it stays open.
    detail: str = ""
    failed: bool = False


class Probe(Struct):
    route: str
    trials: list[ProbeResult]
    profile_lines: list[str]
    variables: dict[str, str]  # For the built-in route alone.

    @property
    def failures(self) -> int:
        return sum(trial.failed for trial in self.trials)


class Requests(Struct):
    """To models. The route checks spend no tokens, and are not counted."""

    planned: int = 0
    possible_repeats: int = 0  # Of a request whose replayed state the provider refuses.
    sent: int = 0


class Report(Struct):
    ok: bool
    requests: Requests
    routes: list[RouteReport]
    matrices: list[Matrix]
    probes: list[Probe]

    @property
    def failures(self) -> int:
        return (
            sum(route.failure is not None for route in self.routes)
            + sum(cell.verdict.is_failure for matrix in self.matrices for cell in matrix.cells)
            + sum(probe.failures for probe in self.probes)
        )
