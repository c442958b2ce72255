"""`/chat/completions`."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.protocols.chat.decode import decode
from gateway.server.streaming import relay


async def create(request: Request) -> Response:
    return await relay(request, decode)


ROUTES = [Route("/chat/completions", create, methods=["POST"])]
