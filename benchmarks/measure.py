"""The method: what is run against a subject, in what order, and which figures come of it."""

import asyncio
import math
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

import uvloop

from benchmarks import replies
from benchmarks.dialects import GIGACHAT_CHAT
from benchmarks.errors import Disqualified
from benchmarks.install import SCRATCH
from benchmarks.load import Load, Timing, driving
from benchmarks.server import Server, serving
from benchmarks.subjects import Subject
from benchmarks.workloads import Workload

# Work that a subject puts off until after a reply, such as writing its log, is still its cost.
SETTLE_SECONDS = 0.25


@dataclass(frozen=True)
class Figures:
    """One subject on one workload."""

    requests: int
    cpu_ms_a_request: float
    cpu_us_a_frame: float
    reply_ms: float
    """The median time to a reply's last byte, under load. On a paced workload it shows who falls behind."""
    added_median_ms: float
    added_p99_ms: float
    latency_samples: int


@dataclass
class Result:
    subject: str
    requirement: str | None
    start_seconds: float | None = None
    idle_mb: float | None = None
    workloads: dict[str, Figures] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    warm_up: Load
    cost: Load
    latency: Load | None
    """Without a load of its own, latency is read from `cost`."""


def plan_for(workload: Workload, *, quick: bool) -> Plan:
    if workload.interval:
        # One stream a client. The ramp keeps their frames from all falling due at the same moment.
        streams = Load(workload.clients, requests=workload.clients, seconds=0, ramp=1)
        return Plan(warm_up=Load(8, requests=8, seconds=0) if quick else streams, cost=streams, latency=None)

    scale = 0.25 if quick else 1
    return Plan(
        warm_up=Load(8 if quick else workload.clients, requests=1000, seconds=1 * scale),
        cost=Load(workload.clients, requests=20_000, seconds=4 * scale),
        # One client: with many, the figure would be their wait for one another.
        latency=Load(1, requests=500, seconds=2.5 * scale),
    )


def measure(subject: Subject, workloads: Sequence[Workload], provider: str, *, quick: bool) -> Result:
    result = Result(subject.name, subject.requirement)
    SCRATCH.mkdir(exist_ok=True)
    home = Path(tempfile.mkdtemp(prefix=f"benchmark-{subject.name}-", dir=SCRATCH))
    try:
        if not quick:
            # A first start pays for compiling bytecode and for a cold disk.
            with serving(subject, provider, home):
                pass
        with serving(subject, provider, home) as server:
            time.sleep(SETTLE_SECONDS)
            result.start_seconds = server.start_seconds
            result.idle_mb = server.resident_bytes() / 2**20
            for workload in workloads:
                print(f"Measuring {subject.name} on {workload.name}", file=sys.stderr)
                try:
                    plan = plan_for(workload, quick=quick)
                    sent = replace(workload, store=False) if subject.requirement else workload
                    result.workloads[workload.name] = uvloop.run(_figures(server, provider, sent, plan))
                except Disqualified as reason:
                    result.failures.append(f"on {workload.name} {reason}")
    except Disqualified as reason:
        result.failures.append(str(reason))

    if result.failures:
        print(f"{subject.name} failed; its log is in {home}", file=sys.stderr)
    else:
        shutil.rmtree(home)
    return result


async def _figures(server: Server, provider: str, workload: Workload, plan: Plan) -> Figures:
    async with driving(f"{server.origin}/v1/responses", workload, replies.check) as driver:
        await driver.run(plan.warm_up)
        before = await settled_cpu_seconds(server)
        loaded = await driver.run(plan.cost)
        cpu_seconds = await settled_cpu_seconds(server) - before
        through = await driver.run(plan.latency) if plan.latency else loaded

    # The provider does not parse a request, so it takes the very same bodies.
    async with driving(provider + GIGACHAT_CHAT, workload) as driver:
        direct = await driver.run(plan.latency or plan.cost)

    # The provider's own tail is not taken off: it would let noise in the direct run flatter the subject.
    floor = _first_token(direct, 0.5)
    return Figures(
        requests=len(loaded),
        cpu_ms_a_request=1e3 * cpu_seconds / len(loaded),
        cpu_us_a_frame=1e6 * cpu_seconds / (len(loaded) * workload.frames),
        reply_ms=1e3 * median(timing.last_byte for timing in loaded),
        added_median_ms=1e3 * (_first_token(through, 0.5) - floor),
        added_p99_ms=1e3 * (_first_token(through, 0.99) - floor),
        latency_samples=len(through),
    )


async def settled_cpu_seconds(server: Server) -> float:
    await asyncio.sleep(SETTLE_SECONDS)
    return server.cpu_seconds()


def _first_token(timings: Sequence[Timing], quantile: float) -> float:
    """By nearest rank, so the 99th percentile of fewer than 100 samples is the worst of them."""
    return sorted(timing.first_token for timing in timings)[math.ceil(quantile * len(timings)) - 1]
