"""What a request passes through on its way to an endpoint, from the outside in."""

from starlette.middleware import Middleware

from gateway.core.settings import Settings
from gateway.server.frame import Frame
from gateway.server.gate import Gate


def layers(settings: Settings) -> list[Middleware]:
    return [Middleware(Frame), Middleware(Gate, settings)]
