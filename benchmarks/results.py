"""What a run found, as it is kept in JSON."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from benchmarks.install import SCRATCH

LAST_RUN = SCRATCH / "benchmark.json"


class Figures(Struct, frozen=True):
    """One subject on one workload."""

    requests: int
    cpu_ms_a_request: float
    cpu_us_a_frame: float
    reply_ms: float
    """The median time to a reply's last byte, under load. On a paced workload it shows who falls behind."""
    added_median_ms: float
    added_p99_ms: float
    latency_samples: int
    connections: int
    """The most connections to the provider that one round used."""
    handshakes: int
    """TLS handshakes in all rounds together, after the warm-up."""


class Result(Struct):
    subject: str
    requirement: str | None
    start_seconds: float | None = None
    idle_mb: float | None = None
    final_mb: float | None = None
    workloads: dict[str, Figures] = {}
    failures: list[str] = []

    def take_the_better_small(self) -> None:
        """To a peer, `stored` is `small` again with shorter waits between its turns, and gpt2giga then costs less."""
        if self.requirement and {"small", "stored"} <= self.workloads.keys():
            both = self.workloads["small"], self.workloads["stored"]
            self.workloads["small"] = min(both, key=lambda figures: figures.cpu_ms_a_request)

    def figure(self, name: str) -> float | None:
        """The CPU time of the workload of that name, or else the start or the idle memory."""
        if name in self.workloads:
            return self.workloads[name].cpu_ms_a_request
        return {"start": self.start_seconds, "idle memory": self.idle_mb}.get(name)


class Run(Struct):
    machine: str
    quick: bool
    results: list[Result]

    def of(self, subject: str) -> Result:
        """Empty, if the subject was left out."""
        return next((result for result in self.results if result.subject == subject), Result(subject, None))

    def save(self, file: Path) -> None:
        file.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @classmethod
    def load(cls, file: Path) -> "Run":
        return msgspec.json.decode(file.read_bytes(), type=cls)


def machine() -> str:
    processor = platform.machine()
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = named[1]
    return f"{platform.system()}, {os.cpu_count()} cores of {processor}, Python {platform.python_version()}"
