"""The method: what is run against the subjects, in what order, and which figures come of it.

They all stay up and take turns, so that a slow minute of the machine falls on each of them alike.
"""

import asyncio
import math
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

import uvloop

from benchmarks import replies
from benchmarks.dialects import GIGACHAT_CHAT
from benchmarks.errors import Disqualified
from benchmarks.install import SCRATCH
from benchmarks.load import Load, Timing, driving
from benchmarks.provider import Counts, Provider
from benchmarks.results import Figures, Result
from benchmarks.server import Server, serving
from benchmarks.subjects import Subject
from benchmarks.workloads import Workload

# Work that a subject puts off is still its cost. Our usage log is written once a second.
SETTLE_SECONDS = 1.5
ROUNDS = 5
STARTS = 5
STARTS_SECONDS = 8  # A subject that is slow to start is started fewer times.


@dataclass(frozen=True)
class Plan:
    warm_up: Load
    cost: Load
    rounds: int
    latency: Load | None
    """Without a load of its own, latency is read from `cost`."""


def plan_for(workload: Workload, *, quick: bool) -> Plan:
    if workload.interval:
        # One stream a client. The ramp keeps their frames from all falling due at the same moment.
        streams = Load(workload.clients, requests=workload.clients, seconds=0, ramp=1)
        return Plan(warm_up=Load(8, requests=8, seconds=0), cost=streams, rounds=1 if quick else ROUNDS, latency=None)
    return Plan(
        warm_up=Load(workload.clients, requests=500, seconds=3),
        cost=Load(workload.clients, requests=20_000, seconds=1.2),
        rounds=1 if quick else ROUNDS,
        # One client: with many, the figure would be their wait for one another.
        latency=Load(1, requests=500, seconds=0.3 if quick else 1.5),
    )


@dataclass
class Trial:
    """One subject's part in one workload. After a wrong reply it is sent no more."""

    subject: Subject
    server: Server
    result: Result
    workload: Workload
    failed: bool = False
    loaded: list[Timing] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    """For one request, in each round."""
    counts: list[Counts] = field(default_factory=list)
    _counting: asyncio.Task[None] | None = None

    async def run(self, load: Load) -> list[Timing]:
        if self.failed:
            return []
        sent = replace(self.workload, store=self.workload.store and self.subject.ours, protocol=self.subject.protocol)
        try:
            async with driving(self.server.origin + sent.path, sent, replies.check) as driver:
                return await driver.run(load)
        except Disqualified as reason:
            self.failed = True
            self.result.failures.append(f"on {sent.name} {reason}")
            return []

    async def take_turn(self, plan: Plan, provider: Provider) -> None:
        # A round of paced streams is long, and varies little. So a variant gets one.
        if self.counts and (self.subject.slow or (self.workload.interval and self.subject.is_variant)):
            return
        await self.counted()
        provider.take_counts()
        before = self.server.cpu_seconds()
        if timings := await self.run(plan.cost):
            self.loaded += timings
            self.counts.append(provider.take_counts())
            self._counting = asyncio.create_task(self._count(before, len(timings)))  # The next subject need not wait.

    async def counted(self) -> None:
        if self._counting:
            await self._counting

    async def _count(self, before: float, requests: int) -> None:
        self.cpu_seconds.append((await settled_cpu_seconds(self.server) - before) / requests)


def measure(
    subjects: Sequence[Subject], workloads: Sequence[Workload], provider: Provider, *, quick: bool
) -> list[Result]:
    results = [Result(subject.name, subject.requirement) for subject in subjects]
    with ExitStack() as stack:
        running = []
        for subject, result in zip(subjects, results, strict=True):
            print(f"Starting {subject.name}", file=sys.stderr)
            home = stack.enter_context(_home_for(result))
            try:
                earlier = [] if quick or subject.is_variant else _starts(subject, provider, home)
                server = stack.enter_context(serving(subject, provider, home))
            except Disqualified as reason:
                result.failures.append(str(reason))
                continue
            result.start_seconds = median([*earlier, server.start_seconds])
            running.append((subject, server, result))

        time.sleep(SETTLE_SECONDS)
        for _, server, result in running:
            result.idle_mb = server.resident_bytes() / 2**20
        for workload in workloads:
            print(f"Measuring {workload.name}", file=sys.stderr)
            trials = [Trial(*each, workload) for each in running if each[0].runs(workload.name)]
            with ExitStack() as remote_servers:
                for trial in trials if workload.remote else ():
                    home = remote_servers.enter_context(_home_for(trial.result))
                    trial.server = remote_servers.enter_context(serving(trial.subject, provider, home, remote=True))
                uvloop.run(_compare(trials, workload, provider, plan_for(workload, quick=quick)))
        for _, server, result in running:
            result.final_mb = server.resident_bytes() / 2**20
            result.take_the_better_small()
    return results


@contextmanager
def _home_for(result: Result) -> Iterator[Path]:
    SCRATCH.mkdir(exist_ok=True)
    home = Path(tempfile.mkdtemp(prefix=f"benchmark-{result.subject}-", dir=SCRATCH))
    try:
        yield home
    finally:
        if result.failures:
            print(f"{result.subject} failed; its log is in {home}", file=sys.stderr)
        else:
            shutil.rmtree(home)


def _starts(subject: Subject, provider: Provider, home: Path) -> list[float]:
    seconds: list[float] = []
    while len(seconds) < STARTS and sum(seconds) < STARTS_SECONDS:
        with serving(subject, provider, home) as server:
            seconds.append(server.start_seconds)
    return seconds[1:]  # The first pays for a cold disk.


async def _compare(trials: Sequence[Trial], workload: Workload, provider: Provider, plan: Plan) -> None:
    await asyncio.gather(*(trial.run(plan.warm_up) for trial in trials))
    await asyncio.sleep(SETTLE_SECONDS)
    for _ in range(plan.rounds):
        for trial in trials:
            await trial.take_turn(plan, provider)
    await asyncio.gather(*(trial.counted() for trial in trials))

    # The provider does not parse a request, so it takes the very same bodies.
    async with driving(provider.origin + GIGACHAT_CHAT, workload) as driver:
        # The provider's own tail is not taken off: it would let noise in the direct run flatter the subject.
        floor = _first_token(await driver.run(plan.latency or plan.cost), 0.5)

    for trial in trials:
        through = await trial.run(plan.latency) if plan.latency else trial.loaded
        if not trial.failed:
            trial.result.workloads[workload.name] = Figures(
                requests=len(trial.loaded),
                cpu_ms_a_request=1e3 * median(trial.cpu_seconds),
                cpu_us_a_frame=1e6 * median(trial.cpu_seconds) / workload.frames,
                reply_ms=1e3 * median(timing.last_byte for timing in trial.loaded),
                added_median_ms=1e3 * (_first_token(through, 0.5) - floor),
                added_p99_ms=1e3 * (_first_token(through, 0.99) - floor),
                connections=max(counts.connections for counts in trial.counts),
                handshakes=sum(counts.handshakes for counts in trial.counts),
                latency_samples=len(through),
            )


async def settled_cpu_seconds(server: Server) -> float:
    await asyncio.sleep(SETTLE_SECONDS)
    return server.cpu_seconds()


def _first_token(timings: Sequence[Timing], quantile: float) -> float:
    """By nearest rank, so the 99th percentile of fewer than 100 samples is the worst of them."""
    return sorted(timing.first_token for timing in timings)[math.ceil(quantile * len(timings)) - 1]
