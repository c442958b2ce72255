"""Spans and metrics for OpenTelemetry's SDK, which sends them from threads of its own.

A request's spans are made at its end, from its context, so the request path needs no tracing code.
"""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from opentelemetry.context import Context as Parent
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway.core.context import RequestContext
from gateway.telemetry.conventions import (
    INSTRUMENTS,
    Instrument,
    labels_of,
    measurements,
)

NAME = "responses-gateway"
_SHUTDOWN_TIMEOUT = 3.0  # Seconds for which an unreachable collector may delay an exit.


class Otel:
    def __init__(self, span_exporters: Sequence[Any], metric_exporters: Sequence[Any]) -> None:
        resource = _build_resource()
        self._traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in span_exporters:
            self._traces.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._traces.get_tracer(NAME)
        self._propagator = TraceContextTextMapPropagator()
        readers = [PeriodicExportingMetricReader(exporter) for exporter in metric_exporters]
        self._meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        self._instruments = {name: self._create_instrument(each) for name, each in INSTRUMENTS.items()}

    def measure(self, context: RequestContext) -> None:
        for series, value in measurements(context):
            self._instruments[series.instrument.name](value, dict(series.labels))

    def trace(self, context: RequestContext) -> None:
        end = time.time_ns()
        start = end - int((context.duration or 0) * 1e9)
        headers = {"traceparent": context.traceparent, "tracestate": context.tracestate}
        caller = self._propagator.extract({name: value for name, value in headers.items() if value}, Parent())
        name = context.method if context.route == "-" else f"{context.method} {context.route}"
        server = self._tracer.start_span(
            name, caller, SpanKind.SERVER, _request_span_attributes(context), start_time=start
        )
        spans = [server]
        if context.selection and server.is_recording():
            name, parent = f"{labels_of(context).operation} {context.model}", set_span_in_context(server)
            spans.append(
                self._tracer.start_span(
                    name, parent, SpanKind.CLIENT, _model_call_span_attributes(context), start_time=start
                )
            )
        for span in reversed(spans):
            # By HTTP's conventions a 4xx is not a server error. A stream that fails after a 200 is one.
            if context.error and not (span is server and 400 <= context.status < 500):
                span.set_status(StatusCode.ERROR, str(context.error.code))
            span.end(end)

    def close(self) -> None:
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT
        threads = [threading.Thread(target=each.shutdown, daemon=True) for each in (self._traces, self._meters)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _create_instrument(self, instrument: Instrument) -> Callable[[float, dict[str, str | int]], None]:
        name, unit, description, buckets = instrument
        meter = self._meters.get_meter(NAME)
        if buckets:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=buckets).record
        return meter.create_counter(name, unit, description).add


def _build_resource() -> Resource:
    configured = Resource.create()
    # If two workers had the same id, a collector would see them as one process that keeps restarting.
    overrides = {"service.instance.id": str(uuid4())}
    if str(configured.attributes["service.name"]).startswith("unknown_service"):
        overrides["service.name"] = NAME
    return configured.merge(Resource(overrides))


def _request_span_attributes(context: RequestContext) -> dict[str, Any]:
    gateway_attributes = {"gateway.request.id": context.id, "gateway.key": context.key}
    return _without_none(dict(labels_of(context).http_duration.labels) | gateway_attributes)


def _model_call_span_attributes(context: RequestContext) -> dict[str, Any]:
    attributes: dict[str, Any] = dict(labels_of(context).duration.labels) | {
        "gen_ai.response.finish_reasons": context.finish and [str(context.finish)],
        "gateway.adjusted": [rule.id for rule in context.rules] or None,
        "gateway.queue.duration": context.queue_seconds,
        "gateway.time_to_first_token": context.first_token,
    }
    if usage := context.usage:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input,
            "gen_ai.usage.output_tokens": usage.output,
            "gen_ai.usage.cache_read.input_tokens": usage.cached,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_written,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning,
        }
    return _without_none(attributes)


def _without_none(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
