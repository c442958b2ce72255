"""Creates a request's context and finds its endpoint. At the end it writes any error, and logs the request."""

from collections.abc import Awaitable

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError, client_disconnected_error
from gateway.diagnostics.failure_log import FailureLog
from gateway.protocols.base import InboundProtocol
from gateway.server.endpoint_table import EndpointTable
from gateway.server.json_response import JsonResponse
from gateway.server.missing_endpoints import not_found_message
from gateway.server.protocols import DEFAULT_PROTOCOL
from gateway.server.reply_headers import reply_headers
from gateway.telemetry import exports, finish_request
from gateway.telemetry.log import as_gateway_error

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_START_MESSAGES = frozenset({"http.response.start", "websocket.http.response.start", "websocket.accept"})


class RequestContextMiddleware:
    def __init__(self, app: ASGIApp, endpoints: EndpointTable, failures: FailureLog) -> None:
        self._app = app
        self._endpoints = endpoints
        self._keep_failure = failures.record_in_background if failures.enabled else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint, api_mode = self._endpoints.match_and_strip_prefix(scope)
        context = scope["context"] = RequestContext(api_mode, keep_failure=self._keep_failure)
        scope["gateway_endpoint"] = endpoint
        if exports:
            _copy_trace_headers_to_context(context, scope)
        status = 0

        def send_with_headers(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] in _START_MESSAGES:
                status = message.get("status", 101)
                headers = message["headers"] = list(message.get("headers", ()))
                for name, value in reply_headers(context).items():
                    headers.append((name.encode(), value.encode()))
            return send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            context.error = client_disconnected_error()
            status = context.error.status
        except Exception as exception:
            context.error = _to_gateway_error(exception, context, scope["path"])
            if not status:
                # On a WebSocket that is not yet accepted, Starlette sends this as a denial response.
                response = _error_response(context.error, endpoint.protocol if endpoint else DEFAULT_PROTOCOL)
                if context.error.status == 405:
                    response.headers["allow"] = ", ".join(self._endpoints.allowed_methods(scope))
                await response(scope, receive, send_with_headers)
        finally:
            method = scope.get("method", "GET")
            pattern = endpoint.route.path if endpoint else "-"
            finish_request(context, method if method in _METHODS else "_OTHER", pattern, status)


def _to_gateway_error(exception: Exception, context: RequestContext, path: str) -> GatewayError:
    match exception:
        case HTTPException(status_code=405):
            return GatewayError(
                ErrorCode.NOT_FOUND, "This path does not accept that HTTP method.", status=405
            ).with_refused_name(path)
        case HTTPException():
            return GatewayError(ErrorCode.NOT_FOUND, not_found_message(path)).with_refused_name(path)
    return as_gateway_error(exception, context)


def _error_response(error: GatewayError, protocol: InboundProtocol) -> JsonResponse:
    status, body = protocol.encode_error(error)
    # A 503 may come from a process that is stopping, so the retry must not use the same connection.
    closing = {"connection": "close"} if error.status == 503 else {}
    return JsonResponse(body, status, protocol.error_headers(error) | closing)


def _copy_trace_headers_to_context(context: RequestContext, scope: Scope) -> None:
    headers = Headers(scope=scope)
    context.traceparent, context.tracestate = headers.get("traceparent"), headers.get("tracestate")
