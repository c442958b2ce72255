"""Show results: as Markdown for people, and as JSON for charts."""

import os
import platform
from collections.abc import Iterator, Sequence

import msgspec

from benchmarks.measure import Result
from benchmarks.subjects import BASELINE
from benchmarks.workloads import Workload

MISSING = "–"
AGAINST = f"Against {BASELINE}"

Row = Sequence[str]


def as_markdown(results: Sequence[Result], workloads: Sequence[Workload]) -> str:
    baseline = next((result for result in results if result.subject == BASELINE), Result(BASELINE, None))
    sections = (
        _table(*_cost_rows(results, baseline, workloads)),
        _table(*_footprint_rows(results, baseline)),
        "\n".join(f"- **{result.subject}** {failure}" for result in results for failure in result.failures),
        f"{_machine()}. CPU time is a request's, or a frame's where it says so. Reply is the median time to the last "
        "byte under load. Added is the delay of the first token over calling the provider directly, "
        "for a lone client, or under load where the frames are paced.",
    )
    return "\n\n".join(filter(None, sections))


def as_json(results: Sequence[Result], *, quick: bool) -> bytes:
    return msgspec.json.format(msgspec.json.encode({"machine": _machine(), "quick": quick, "results": results})) + b"\n"


def _cost_rows(results: Sequence[Result], baseline: Result, workloads: Sequence[Workload]) -> Iterator[Row]:
    yield "Workload", "Subject", "CPU time", AGAINST, "Requests", "Reply", "Added, median", "Added, p99"
    for workload in workloads:
        theirs = baseline.workloads.get(workload.name)
        for result in results:
            if (ours := result.workloads.get(workload.name)) is None:
                yield workload.name, result.subject, "failed", *[MISSING] * 5
                continue
            yield (
                workload.name,
                result.subject,
                _amount(ours.cpu_us_a_frame, "µs a frame") if workload.interval else _amount(ours.cpu_ms_a_request),
                _ratio(ours.cpu_ms_a_request, theirs.cpu_ms_a_request if theirs else None),
                f"{ours.requests:,}",
                _amount(ours.reply_ms),
                _amount(ours.added_median_ms),
                _amount(ours.added_p99_ms),
            )


def _footprint_rows(results: Sequence[Result], baseline: Result) -> Iterator[Row]:
    yield "Subject", "Idle memory", AGAINST, "Start", AGAINST
    for result in results:
        yield (
            result.requirement or result.subject,
            _amount(result.idle_mb, "MB"),
            _ratio(result.idle_mb, baseline.idle_mb),
            _amount(result.start_seconds, "s"),
            _ratio(result.start_seconds, baseline.start_seconds),
        )


def _table(header: Row, *rows: Row) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in (header, rule, *rows))


def _amount(value: float | None, unit: str = "ms") -> str:
    return MISSING if value is None else f"{_number(value)} {unit}"


def _ratio(ours: float | None, theirs: float | None) -> str:
    if not ours or not theirs:
        return MISSING
    if ours == theirs:
        return "="
    return f"÷ {_number(theirs / ours)}" if ours < theirs else f"× {_number(ours / theirs)}"


def _number(value: float) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}"


def _machine() -> str:
    return f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
