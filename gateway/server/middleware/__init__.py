"""The middleware, in order."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from gateway.server.endpoint_table import EndpointTable
from gateway.server.middleware.auth import AuthMiddleware
from gateway.server.middleware.capture import CaptureMiddleware
from gateway.server.middleware.path_prefix import PathPrefixMiddleware
from gateway.server.middleware.request_context import RequestContextMiddleware
from gateway.server.services import Services

_EXPOSED_HEADERS = ("x-request-id", "x-gateway-adjusted", "retry-after")


def add_middleware(app: ASGIApp, services: Services, endpoints: EndpointTable) -> ASGIApp:
    """Wraps the app from the inside out, so a request passes the last of these first."""
    settings = services.settings
    app = AuthMiddleware(app, settings, services.access)
    app = RequestContextMiddleware(app, endpoints, services.failures)
    if services.start_recording:
        app = CaptureMiddleware(app, services.start_recording)
    if settings.any_path_prefix:
        app = PathPrefixMiddleware(app, endpoints)
    if cors := settings.cors:
        # Outermost, so that a web page can read errors too.
        app = CORSMiddleware(app, cors.origins, cors.methods, cors.headers, expose_headers=_EXPOSED_HEADERS)
    return app
