"""What a turn costs as its chain of `previous_response_id` grows: `python -m benchmarks.chain`."""

import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import click
import uvloop

from benchmarks import replies
from benchmarks.install import SCRATCH
from benchmarks.load import Driver, Load, driving
from benchmarks.measure import settled_cpu_seconds
from benchmarks.provider import providing
from benchmarks.server import Server, serving
from benchmarks.subjects import SUBJECTS
from benchmarks.workloads import WORKLOADS, Workload, one_line

TURNS = (1, 10, 100, 1000)
SAMPLE = Load(1, requests=500, seconds=10)


def main() -> None:
    SCRATCH.mkdir(exist_ok=True)
    with (
        providing() as provider,
        tempfile.TemporaryDirectory(prefix="benchmark-chain-", dir=SCRATCH) as home,
        serving(SUBJECTS["gateway"], provider, Path(home)) as server,
    ):
        costs = uvloop.run(_costs(server))
    click.echo("| Turn | CPU time |\n|---|---|")
    for turn, milliseconds in costs.items():
        click.echo(f"| {turn:,} | {milliseconds:.2f} ms |")
    click.echo(f"\nTurn 1,000 costs {costs[1000] / costs[100]:.1f} times as much as turn 100.")


async def _costs(server: Server) -> dict[int, float]:
    """A turn is measured many times over, as branches from the turn before it."""
    costs: dict[int, float] = {}
    previous: str | None = None
    async with driving(f"{server.origin}/v1/responses", WORKLOADS["stored"]) as driver:
        await driver.run(SAMPLE)
        for turn in range(1, max(TURNS) + 1):
            workload = _continuing(previous)
            if turn in TURNS:
                before = await settled_cpu_seconds(server)
                timings = await Driver(driver.session, driver.url, workload, replies.check).run(SAMPLE)
                costs[turn] = 1e3 * (await settled_cpu_seconds(server) - before) / len(timings)
            async with driver.session.post(driver.url, data=next(workload.bodies()), raise_for_status=True) as reply:
                previous = (await reply.json())["id"]
    return costs


def _continuing(previous: str | None) -> Workload:
    def compose(prompt: str, nonce: str, random: Random) -> dict[str, Any]:
        return one_line(prompt, nonce, random) | {"previous_response_id": previous}

    return replace(WORKLOADS["stored"], compose=compose)


if __name__ == "__main__":
    main()
