"""What the gateway tells its operator. Nothing here is given a prompt, a reply or a secret."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError, drop_tracebacks
from gateway.telemetry.exporters import exporter_classes
from gateway.telemetry.log import log_fault, log_request
from gateway.telemetry.metrics import metrics

exports: list[Callable[[RequestContext], None]] = []  # Empty, unless an exporter is set.


def finish_request(context: RequestContext, method: str, route: str, status: int) -> None:
    """The end of a request, a WebSocket turn or a background job. `method` and `route` are never a caller's text."""
    if context.duration is not None:
        return
    context.method, context.route, context.status, context.duration = method, route, status, context.elapsed()
    for step in (*context.on_end, metrics.count, *exports, log_request):
        try:
            step(context)
        except Exception as fault:
            # The others must still run: one of them gives a key's slot back.
            log_fault(context, fault)
    context.on_end.clear()  # A step may hold the whole turn, and an idle connection keeps its last context.
    drop_tracebacks(context.error)


@contextmanager
def exporting(environment: Environment) -> Iterator[None]:
    """Sends spans and metrics where the `OTEL_*` variables say. It starts threads, so it comes after any fork."""
    of_spans, of_metrics = exporter_classes(environment, "TRACES"), exporter_classes(environment, "METRICS")
    if not (of_spans or of_metrics):
        yield
        return
    from gateway.telemetry.otel import Otel

    try:
        otel = Otel([make() for make in of_spans], [make() for make in of_metrics])
    except ValueError:
        raise ConfigError("An OTEL_* variable has a value that OpenTelemetry refuses. Check the numbers.") from None
    exports.extend(step for step, wanted in ((otel.trace, of_spans), (otel.measure, of_metrics)) if wanted)
    try:
        yield
    finally:
        exports.clear()
        otel.close()
