"""Endpoints for monitoring: `/health`, `/ping`, `/ready` and `/metrics`."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.server.json_response import JsonResponse
from gateway.server.services import services_of
from gateway.telemetry.metrics import metrics


async def health(request: Request) -> JsonResponse:
    return JsonResponse({"status": "ok"})


async def ready(request: Request) -> JsonResponse:
    routes = services_of(request).pipeline.routes
    status = "draining" if routes.draining else "ready"
    body = {"ready": not routes.draining, "status": status, "config_revision": routes.revision}
    # The status stays 200, because requests that store nothing are still served. The cause is in the log.
    body["database"] = "unavailable" if services_of(request).database.failure else "ok"
    return JsonResponse(body, 503 if routes.draining else 200)


async def prometheus_metrics(request: Request) -> Response:
    from gateway.telemetry.prometheus import CONTENT_TYPE, render_prometheus_text  # Most processes never need it.

    return Response(
        render_prometheus_text(metrics.snapshots(services_of(request).pipeline.routes.gauges())),
        media_type=CONTENT_TYPE,
    )


ROUTES = [
    Route("/health", health),
    Route("/ping", health, methods=["GET", "POST"]),
    Route("/ready", ready),
    Route("/metrics", prometheus_metrics),
]
