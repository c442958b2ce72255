"""Logs, metrics and traces. Nothing here receives a prompt, a reply or a secret."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, drop_tracebacks
from gateway.telemetry.exporters import exporter_classes
from gateway.telemetry.log import log_request, log_unexpected_exception
from gateway.telemetry.metrics import metrics

exports: list[Callable[[RequestContext], None]] = []  # Empty, unless an exporter is set.


def finish_request(context: RequestContext, method: str, route: str, status: int) -> None:
    """Record the end of a request, WebSocket turn or job. `method` and `route` must not contain a client's text."""
    if context.duration is not None:
        return
    context.method, context.route, context.status, context.duration = method, route, status, context.elapsed()
    if context.error and context.keep_failure:
        context.on_end.append(context.keep_failure)
    for hook in (*context.on_end, metrics.count, *exports, log_request):
        try:
            hook(context)
        except Exception as fault:
            # The other hooks must still run: one of them releases a key's slot.
            log_unexpected_exception(context, fault)
    context.on_end.clear()  # A hook may hold the whole turn, and an idle connection keeps its last context.
    context.attempts.bodies.clear()
    context.plan = None
    drop_tracebacks(context.error)


@contextmanager
def export_telemetry(environment: Environment) -> Iterator[None]:
    """Sends spans and metrics where the `OTEL_*` variables say. It starts threads, so call it after any fork."""
    span_exporters, metric_exporters = exporter_classes(environment, "TRACES"), exporter_classes(environment, "METRICS")
    if not (span_exporters or metric_exporters):
        yield
        return
    from gateway.telemetry.otel import Otel

    try:
        otel = Otel(
            [exporter_class() for exporter_class in span_exporters],
            [exporter_class() for exporter_class in metric_exporters],
        )
    except ValueError:
        raise ConfigError("An OTEL_* variable has a value that OpenTelemetry refuses. Check the numbers.") from None
    exports.extend(
        hook for hook, enabled in ((otel.trace, span_exporters), (otel.measure, metric_exporters)) if enabled
    )
    try:
        yield
    finally:
        exports.clear()
        otel.close()
