"""What the gateway aims at. Each target is a share of another subject's figure in the same run."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.results import Run
from benchmarks.subjects import BASELINE, OURS, SUBJECTS


@dataclass(frozen=True)
class Target:
    figure: str
    against: str
    share: float
    subject: str = OURS


TARGETS = (
    Target("small", BASELINE, 1 / 8),
    Target("stored", BASELINE, 1),
    Target("burst", BASELINE, 1 / 25),
    Target("burst", "codex-relay", 1),
    Target("agent", BASELINE, 1 / 10),
    Target("agent", "codex-relay", 1),
    Target("paced", BASELINE, 1 / 3),
    Target("idle memory", BASELINE, 1),
    Target("start", BASELINE, 1 / 3),
    *(
        Target(workload, OURS, 1.5, subject.name)
        for subject in SUBJECTS.values()
        if subject.varies
        for workload in ("small", "burst", "agent", "paced")
    ),
)


def shares_in(run: Run) -> Iterator[tuple[Target, float]]:
    """Each target for which the run has both figures, with the share that was measured."""
    for target in TARGETS:
        ours, theirs = (run.of(subject).figure(target.figure) for subject in (target.subject, target.against))
        if ours and theirs:
            yield target, ours / theirs
