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
    Target("agent_sdk", BASELINE, 1 / 10),
    *(Target("agent", f"{BASELINE}-{name}-api", 1 / 8, f"{OURS}-{name}-api") for name in ("messages", "gemini")),
    *(
        Target(workload, OURS, 1.25 if subject.protocol in ("messages", "gemini") else 1.5, subject.name)
        for subject in SUBJECTS.values()
        if subject.ours and subject.is_variant
        for workload in subject.workloads
    ),
)
CONNECTIONS_PER_CLIENT = 2


def shares_in(run: Run) -> Iterator[tuple[Target, float]]:
    """Each target for which the run has both figures, with the share that was measured."""
    for target in TARGETS:
        ours, theirs = (run.of(subject).figure(target.figure) for subject in (target.subject, target.against))
        if ours and theirs:
            yield target, ours / theirs
