"""A run as Markdown."""

from collections.abc import Iterator, Sequence

from benchmarks.results import Figures, Run
from benchmarks.subjects import BASELINE, OURS
from benchmarks.targets import CONNECTIONS_PER_CLIENT, shares_in
from benchmarks.workloads import WORKLOADS, Workload

MISSING = "–"

Row = Sequence[str]


def as_markdown(run: Run) -> str:
    sections = (
        _table(*_cost_rows(run)),
        _table(*_footprint_rows(run)),
        _table(*_target_rows(run)),
        "\n".join(f"- **{result.subject}** {failure}" for result in run.results for failure in result.failures),
        f"{run.machine}. CPU time is a request's, or a frame's where it says so. Reply is the median time to the last "
        "byte under load. Added is the delay of the first token over calling the provider directly, "
        "for a lone client, or under load where the frames are paced.",
    )
    return "\n\n".join(filter(None, sections))


def cpu_time(figures: Figures, workload: Workload) -> str:
    return _amount(figures.cpu_us_a_frame, "µs a frame") if workload.interval else _amount(figures.cpu_ms_a_request)


def number(value: float) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}"


def _cost_rows(run: Run) -> Iterator[Row]:
    counts, times = ("Requests", "Connections", "Handshakes"), ("Reply", "Added, median", "Added, p99")
    yield "Workload", "Subject", "CPU time", f"Against {BASELINE}", *counts, *times
    for name, workload in WORKLOADS.items():
        baseline = run.of(BASELINE).figure(name)
        for result in run.results:
            if figures := result.workloads.get(name):
                yield (
                    name,
                    result.subject,
                    cpu_time(figures, workload),
                    _ratio(figures.cpu_ms_a_request / baseline) if baseline else MISSING,
                    *(f"{count:,}" for count in (figures.requests, figures.connections, figures.handshakes)),
                    _amount(figures.reply_ms),
                    _amount(figures.added_median_ms),
                    _amount(figures.added_p99_ms),
                )


def _footprint_rows(run: Run) -> Iterator[Row]:
    yield "Subject", "Start", "Idle memory", "Memory after the run"
    for result in run.results:
        yield (
            result.subject,
            _amount(result.start_seconds, "s"),
            _amount(result.idle_mb, "MB"),
            _amount(result.final_mb, "MB"),
        )


def _target_rows(run: Run) -> Iterator[Row]:
    yield "Subject", "Figure", "Against", "At most", "Measured", "Target"
    for target, share in shares_in(run):
        verdict = "met" if share <= target.share else "**missed**"
        yield target.subject, target.figure, target.against, _ratio(target.share), _ratio(share), verdict
    for name, figures in run.of(OURS).workloads.items():
        share = figures.connections / WORKLOADS[name].clients
        verdict = "met" if share <= CONNECTIONS_PER_CLIENT else "**missed**"
        yield OURS, f"connections, {name}", "its clients", _ratio(CONNECTIONS_PER_CLIENT), _ratio(share), verdict


def _table(header: Row, *rows: Row) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in (header, rule, *rows))


def _amount(value: float | None, unit: str = "ms") -> str:
    return MISSING if value is None else f"{number(value)} {unit}"


def _ratio(share: float) -> str:
    if share == 1:
        return "="
    return f"÷ {number(1 / share)}" if 0 < share < 1 else f"× {number(share)}"
