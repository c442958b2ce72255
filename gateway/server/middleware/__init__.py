"""What a request passes through on its way to an endpoint, from the outside in."""

from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from gateway.core.settings import Settings
from gateway.server.middleware.auth import AuthMiddleware
from gateway.server.middleware.path_prefix import PathPrefixMiddleware
from gateway.server.middleware.request_context import RequestContextMiddleware

_OUR_HEADERS = ("x-request-id", "x-gateway-adjusted", "retry-after")


def build_middleware(settings: Settings) -> list[Middleware]:
    outer = []
    if cors := settings.cors:
        # Outside the frame, so that a page can read errors too.
        outer.append(Middleware(CORSMiddleware, cors.origins, cors.methods, cors.headers, expose_headers=_OUR_HEADERS))
    if settings.any_path_prefix:
        outer.append(Middleware(PathPrefixMiddleware))
    return [*outer, Middleware(RequestContextMiddleware), Middleware(AuthMiddleware, settings)]
