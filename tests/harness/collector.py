"""An OTLP receiver on loopback, which reads what it is sent with OpenTelemetry's own protobuf classes."""

from aiohttp import web
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.simulators.server import Server


class Collector:
    def __enter__(self):
        self.bodies = {"traces": [], "metrics": []}
        self.headers = None
        app = web.Application()
        app.router.add_post("/v1/{signal}", self._receive)
        self._server = Server(app, 0, None)
        self.variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._server.port}"}
        return self

    def __exit__(self, *_):
        self._server.stop()

    async def _receive(self, request):
        self.headers = request.headers
        self.bodies[request.match_info["signal"]].append(await request.read())
        return web.Response(content_type="application/x-protobuf")

    @property
    def batches(self):
        return [
            batch
            for body in self.bodies["traces"]
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans
        ]

    @property
    def spans(self):
        return [span for batch in self.batches for scope in batch.scope_spans for span in scope.spans]

    @property
    def metrics(self):
        (batch,) = ExportMetricsServiceRequest.FromString(self.bodies["metrics"][-1]).resource_metrics
        return {metric.name: metric for scope in batch.scope_metrics for metric in scope.metrics}


def attributes(holder):
    return {pair.key: _value(pair.value) for pair in holder.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return [_value(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)
