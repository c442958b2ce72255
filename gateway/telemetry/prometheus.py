"""Snapshots, added up and written in Prometheus's text format. It is imported by the first scrape."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from gateway.telemetry.conventions import INSTRUMENTS, Instrument, Labels
from gateway.telemetry.metrics import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_GAUGES = {
    "gateway.requests.active": "Requests for a model that are in progress.",
    "gateway.queue.running": "Requests that hold one of the account's slots.",
    "gateway.queue.waiting": "Requests that wait for one of the account's slots.",
}


def render_prometheus_text(snapshots: list[Snapshot]) -> bytes:
    return generate_latest(_WorkerTotalsCollector(snapshots))


class _WorkerTotalsCollector:
    def __init__(self, snapshots: list[Snapshot]) -> None:
        self._counts: dict[str, dict[Labels, list[float]]] = defaultdict(dict)
        self._gauges: dict[str, dict[Labels, float]] = defaultdict(lambda: defaultdict(float))
        for snapshot in snapshots:
            for (name, labels), row in snapshot.counts:
                earlier = self._counts[name].get(labels, [0] * len(row))
                self._counts[name][labels] = [one + other for one, other in zip(earlier, row, strict=True)]
            for name, labels, value in snapshot.gauges:
                self._gauges[name][labels] += value

    def collect(self) -> Iterator[Metric]:
        for instrument in INSTRUMENTS.values():
            yield _build_metric_family(instrument, self._counts[instrument.name])
        for name, description in _GAUGES.items():
            family = Metric(_prometheus_name(name), description, "gauge")
            for labels, value in self._gauges[name].items():
                family.add_sample(family.name, _prometheus_labels(labels), value)
            yield family


def _build_metric_family(instrument: Instrument, rows: dict[Labels, list[float]]) -> Metric:
    name = _prometheus_name(instrument.name) + ("_seconds" if instrument.unit == "s" else "")
    family = Metric(name, instrument.description, "histogram" if instrument.buckets else "counter")
    edges = [*(str(float(edge)) for edge in instrument.buckets), "+Inf"]
    for labels, (*counts, total) in rows.items():
        sample_labels = _prometheus_labels(labels)
        if not instrument.buckets:
            family.add_sample(f"{name}_total", sample_labels, total)
            continue
        for edge, count in zip(edges, accumulate(counts), strict=True):
            family.add_sample(f"{name}_bucket", {**sample_labels, "le": edge}, count)
        family.add_sample(f"{name}_count", sample_labels, sum(counts))
        family.add_sample(f"{name}_sum", sample_labels, total)
    return family


def _prometheus_labels(labels: Labels) -> dict[str, str]:
    return {_prometheus_name(name): str(value) for name, value in labels}


def _prometheus_name(name: str) -> str:
    return name.replace(".", "_")
