"""`/responses`."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.errors import Code, GatewayError
from gateway.protocols.responses.decode import decode
from gateway.server.relay import relay


async def create(request: Request) -> Response:
    return await relay(request, decode)


async def refuse_upgrade(request: Request) -> Response:
    # On 426 Codex falls back to POST at once. On 404 it would try seven times first.
    raise GatewayError(Code.INVALID_REQUEST, "WebSocket is not served here. Use POST.", status=426)


ROUTES = [Route("/responses", create, methods=["POST"]), Route("/responses", refuse_upgrade)]
