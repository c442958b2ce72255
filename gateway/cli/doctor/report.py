"""The results of a run. `--json` prints these structs as they are, so their field names are public."""

from enum import StrEnum

from msgspec import Struct


class Verdict(StrEnum):
    PASS = "pass"
    WARNING = "warning"
    FAIL = "fail"  # A route check failed.
    FAULT = "fault"  # The gateway violated the protocol, or let a bad tool call through.
    ERROR = "error"  # The provider failed.
    DECLINED = "declined"  # The model did not do what the case asked for.
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.FAIL, Verdict.FAULT, Verdict.ERROR)


class CheckEnded(Exception):
    """Ends a check or a case early, with a verdict other than `pass`."""

    def __init__(self, verdict: Verdict, detail: str) -> None:
        super().__init__(detail)
        self.verdict = verdict
        self.detail = detail


class Check(Struct):
    name: str
    verdict: Verdict
    detail: str = ""


class RouteReport(Struct):
    id: str | None  # None if the whole configuration failed to load.
    kind: str | None
    base_url: str | None
    checks: list[Check]

    @property
    def failure(self) -> Check | None:
        return next((check for check in self.checks if check.verdict.is_failure), None)


class PoolReport(Struct):
    alias: str
    members: list[Check]  # Each is named by the member's alias.


class CaseResult(Struct):
    case: int
    title: str
    protocol: str
    verdict: Verdict
    detail: str
    rules: list[str]  # The ids of the rules that adjusted its requests.


class Matrix(Struct):
    alias: str
    route: str
    api_mode: str | None
    cells: list[CaseResult]


class ProbeResult(Struct):
    alias: str
    question: str
    answer: bool | None  # None if the test was inconclusive.
    detail: str = ""
    failed: bool = False


class Probe(Struct):
    route: str
    trials: list[ProbeResult]
    profile_lines: list[str]
    variables: dict[str, str]  # Only for the built-in route.

    @property
    def failures(self) -> int:
        return sum(trial.failed for trial in self.trials)


class RequestCounts(Struct):
    """Counts of requests to models. The route checks spend no tokens, and are not counted."""

    planned: int = 0
    possible_repeats: int = 0  # A request is repeated if the provider rejects the state that it sends back.
    sent: int = 0


class Report(Struct):
    ok: bool
    requests: RequestCounts
    routes: list[RouteReport]
    matrices: list[Matrix]
    probes: list[Probe]
    pools: list[PoolReport] = []

    @property
    def failures(self) -> int:
        return (
            sum(route.failure is not None for route in self.routes)
            + sum(cell.verdict.is_failure for matrix in self.matrices for cell in matrix.cells)
            + sum(probe.failures for probe in self.probes)
            + sum(member.verdict.is_failure for pool in self.pools for member in pool.members)
        )
