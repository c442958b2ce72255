"""What an operator's tools ask."""

from starlette.requests import Request
from starlette.routing import Route

from gateway.server.http import JsonResponse


async def health(request: Request) -> JsonResponse:
    return JsonResponse({"status": "ok"})


ROUTES = [Route("/health", health)]
