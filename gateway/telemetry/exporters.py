"""Which exporters the `OTEL_*` variables ask for. With none, OpenTelemetry is never imported."""

import importlib
from collections.abc import Callable
from typing import Any, Literal

from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.variables import Var

Signal = Literal["TRACES", "METRICS"]

_OTLP = "opentelemetry.exporter.otlp.proto"
_CLASSES = {
    ("TRACES", "console"): ("opentelemetry.sdk.trace.export", "ConsoleSpanExporter"),
    ("TRACES", "http/protobuf"): (f"{_OTLP}.http.trace_exporter", "OTLPSpanExporter"),
    ("TRACES", "grpc"): (f"{_OTLP}.grpc.trace_exporter", "OTLPSpanExporter"),
    ("METRICS", "console"): ("opentelemetry.sdk.metrics.export", "ConsoleMetricExporter"),
    ("METRICS", "http/protobuf"): (f"{_OTLP}.http.metric_exporter", "OTLPMetricExporter"),
    ("METRICS", "grpc"): (f"{_OTLP}.grpc.metric_exporter", "OTLPMetricExporter"),
}
_EXPORTER = {"TRACES": Var.OTEL_TRACES_EXPORTER, "METRICS": Var.OTEL_METRICS_EXPORTER}
_ENDPOINT = {"TRACES": Var.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, "METRICS": Var.OTEL_EXPORTER_OTLP_METRICS_ENDPOINT}
_PROTOCOL = {"TRACES": Var.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL, "METRICS": Var.OTEL_EXPORTER_OTLP_METRICS_PROTOCOL}


def exporter_classes(environment: Environment, signal: Signal) -> list[Callable[[], Any]]:
    """Each reads its own endpoint, headers and timeout from the process's environment."""
    if Var.OTEL_SDK_DISABLED.read(environment):
        return []
    variable = _EXPORTER[signal]
    endpoint = _ENDPOINT[signal].read(environment) or Var.OTEL_EXPORTER_OTLP_ENDPOINT.read(environment)
    names = {name.lower() for name in variable.read(environment)} or {"otlp" if endpoint else "none"}
    names -= {"none", "prometheus"}  # /metrics is always served.
    if not names <= {"otlp", "console"}:
        raise ConfigError(f"{variable.name} must be otlp, console or none.")
    return [
        _load_exporter_class(signal, _read_otlp_protocol(environment, signal) if name == "otlp" else name)
        for name in sorted(names)
    ]


def _read_otlp_protocol(environment: Environment, signal: Signal) -> str:
    return _PROTOCOL[signal].read(environment) or Var.OTEL_EXPORTER_OTLP_PROTOCOL.read(environment)


def _load_exporter_class(signal: Signal, kind: str) -> Callable[[], Any]:
    module, name = _CLASSES[signal, kind]
    try:
        exporter: Callable[[], Any] = getattr(importlib.import_module(module), name)
    except ImportError:
        package = (
            "opentelemetry-exporter-otlp-proto-grpc" if kind == "grpc" else "opentelemetry-exporter-otlp-proto-http"
        )
        raise ConfigError(
            f"The OTEL_* variables ask for an exporter that is not installed. Run pip install {package}, "
            "or set OTEL_SDK_DISABLED=true."
        ) from None
    return exporter
