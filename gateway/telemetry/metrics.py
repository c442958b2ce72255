"""The counts behind `/metrics`. A request only increments them. They are summed and formatted on a scrape."""

import os
import time
from bisect import bisect_left
from pathlib import Path

import msgspec

from gateway.core.context import RequestContext
from gateway.telemetry.conventions import Labels, Series, measurements

_WORKER_TIMEOUT = 5.0  # A worker that has not published for this many seconds is dead, so its gauges are dropped.

Gauges = list[tuple[str, Labels, float]]


class Snapshot(msgspec.Struct):
    # For an instrument's name and labels: the count in each bucket, the count above them, and the sum.
    counts: list[tuple[tuple[str, Labels], list[float]]]
    gauges: Gauges
    taken: float = msgspec.field(default_factory=time.time)


class Metrics:
    def __init__(self) -> None:
        self._counts: dict[Series, list[float]] = {}
        self._file: Path | None = None

    def count(self, context: RequestContext) -> None:
        for series, value in measurements(context):
            buckets = series.instrument.buckets
            if (row := self._counts.get(series)) is None:
                row = self._counts[series] = [0] * (len(buckets) + 2)
            row[bisect_left(buckets, value)] += 1
            row[-1] += value

    def share_through_folder(self, folder: Path) -> None:
        """Each worker shares its counts in a file. A dead worker's file stays, so that no total decreases."""
        self._file = folder / f"{os.getpid()}-{time.time_ns()}.counts"

    def publish(self, gauges: Gauges) -> None:
        if self._file:
            temporary = self._file.with_suffix(".draft")
            self._file.parent.mkdir(mode=0o700, exist_ok=True)  # The system may delete a temporary folder.
            temporary.write_bytes(msgspec.msgpack.encode(self._snapshot(gauges)))
            temporary.replace(self._file)

    def snapshots(self, gauges: Gauges) -> list[Snapshot]:
        """Return one snapshot for each worker."""
        if not self._file:
            return [self._snapshot(gauges)]
        # Publish this worker's counts first. Otherwise the next scrape, on another worker, could report lower totals.
        self.publish(gauges)
        files = self._file.parent.glob("*.counts")
        snapshots = [msgspec.msgpack.decode(file.read_bytes(), type=Snapshot) for file in files]
        for snapshot in snapshots:
            if time.time() - snapshot.taken > _WORKER_TIMEOUT:
                snapshot.gauges = []
        return snapshots

    def _snapshot(self, gauges: Gauges) -> Snapshot:
        return Snapshot([((each.instrument.name, each.labels), row) for each, row in self._counts.items()], gauges)


metrics = Metrics()
