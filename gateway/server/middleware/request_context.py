"""What every request gets, whatever its route: a context, an id, errors in one shape, and a line in the log."""

from collections.abc import Awaitable

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError, client_disconnected, internal_error
from gateway.core.profile import ApiMode
from gateway.server.json_response import JsonResponse
from gateway.telemetry import exports, finish_request
from gateway.telemetry.log import log_fault

_PREFIXES: dict[str, ApiMode] = {"/v1/": "v1", "/v2/": "v2"}
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_STARTS = frozenset({"http.response.start", "websocket.http.response.start", "websocket.accept"})


class RequestContextMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        # Every route answers bare and under both prefixes, so the prefix is noted and taken off here.
        context = scope["context"] = RequestContext(_PREFIXES.get(scope["path"][:4]))
        if context.api_mode:
            scope["path"] = scope["path"][3:]
        if exports:
            _join_trace(context, scope)
        status = 0

        def send_with_headers(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] in _STARTS:
                status = message.get("status", 101)
                message["headers"] = [*message.get("headers", ()), *_headers(context)]
            return send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            context.error = client_disconnected()
            status = context.error.status
        except Exception as fault:
            error = context.error = _error_for(fault, context)
            if not status:
                # On a WebSocket that is not yet accepted, Starlette sends this as a denial response.
                await _refusal(error)(scope, receive, send_with_headers)
        finally:
            method = scope.get("method", "GET")
            finish_request(
                context, method if method in _METHODS else "_OTHER", getattr(scope.get("route"), "path", "-"), status
            )
        return None


def _error_for(fault: Exception, context: RequestContext) -> GatewayError:
    match fault:
        case GatewayError():
            return fault
        case HTTPException(status_code=405):
            return GatewayError(ErrorCode.NOT_FOUND, "This path does not take that method.", status=405)
        case HTTPException():
            message = "There is no such route. A client's base URL ends with the port, /v1 or /v2."
            return GatewayError(ErrorCode.NOT_FOUND, message)
    log_fault(context, fault)
    return internal_error()


def _refusal(error: GatewayError) -> JsonResponse:
    # A 503 comes from a process that is stopping, so the retry must not come down the same connection.
    closing = {"connection": "close"} if error.status == 503 else {}
    return JsonResponse(error.body(), error.status, error.headers() | closing)


def _join_trace(context: RequestContext, scope: Scope) -> None:
    headers = Headers(scope=scope)
    context.traceparent, context.tracestate = headers.get("traceparent"), headers.get("tracestate")


def _headers(context: RequestContext) -> list[tuple[bytes, bytes]]:
    headers = [(b"x-request-id", context.id.encode())]
    if context.rules:
        headers.append((b"x-gateway-adjusted", ", ".join([rule.id for rule in context.rules]).encode()))
    return headers
