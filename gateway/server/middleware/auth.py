"""Identifies the caller by a key. A gateway with no keys accepts only its own user's programs, and no web page."""

import sys
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.access import AccessControl
from gateway.access.callers import BaseCaller
from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.settings import Settings
from gateway.server.endpoint_table import Endpoint
from gateway.server.endpoints.ui import PAGE_FILES
from gateway.server.middleware.local_users import LocalUsers
from gateway.server.protocols import PROTOCOLS
from gateway.transport.guard import is_loopback, parse_ip_address

# A browser cannot send a key for the page's files. They are the same on every gateway, and the page asks for the key.
OPEN_PATHS = frozenset({"/health", "/ping", "/ready", "/ui/", *PAGE_FILES})
# Monitoring polls these paths, and would fill the usage log.
_PAGE_DATA_PATHS = frozenset({"/ui/status", "/ui/clients", "/ui/failure"})
_MONITORING_PATHS = _PAGE_DATA_PATHS | {"/metrics"}
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-for", b"x-real-ip", b"via")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings, access: AccessControl) -> None:
        self._app = app
        self._access = access
        self._allowed_hosts = settings.allowed_hosts
        self._allow_no_key = settings.allow_no_key
        self._exposed = not is_loopback(settings.host)
        self._local_users = LocalUsers() if sys.platform == "linux" and not settings.allow_no_key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] not in OPEN_PATHS:
            endpoint: Endpoint | None = scope["gateway_endpoint"]
            caller = await self._authenticate(scope, endpoint)
            self._authorize_and_attach_caller(caller, scope, endpoint)
        await self._app(scope, receive, send)

    async def _authenticate(self, scope: Scope, endpoint: Endpoint | None) -> BaseCaller:
        access, headers = self._access, dict(scope["headers"])
        secrets = (endpoint.protocol.credentials if endpoint else _read_credentials_of_all_protocols)(
            headers, scope["query_string"]
        )
        try:
            caller = access.authenticate_cached(secrets) or await access.authenticate(secrets)
            if caller is access.keyless:
                self._reject_other_os_user(scope)
                self._reject_foreign_host_or_origin(headers)
                self._reject_proxied_request(headers)
        except GatewayError:
            # A wrong key at the status page's sign-in is in the request log, but is not a failed API request.
            if scope["path"] not in (_PAGE_DATA_PATHS if any(secrets) else _MONITORING_PATHS):
                access.usage.track_unauthenticated(scope["context"])
            raise
        return caller

    def _authorize_and_attach_caller(self, caller: BaseCaller, scope: Scope, endpoint: Endpoint | None) -> None:
        context: RequestContext = scope["context"]
        try:
            caller.check_still_active()
        except GatewayError:
            # A revoked key may have leaked, so its usage rows are limited like those of an unknown caller.
            context.key = caller.name
            if scope["path"] not in _PAGE_DATA_PATHS:
                self._access.usage.track_unauthenticated(context)
            raise
        try:
            if endpoint:  # Otherwise the answer is 404, which explains a wrong base URL better than 403.
                caller.check_scope(endpoint.key_scope)
        except GatewayError:
            if scope["path"] not in _PAGE_DATA_PATHS:
                caller.attach_to_request(context)
            raise
        if scope["path"] not in _MONITORING_PATHS:
            caller.attach_to_request(context)

    def _reject_other_os_user(self, scope: Scope) -> None:
        if self._local_users is None:
            return
        client, server = scope.get("client"), scope.get("server")
        try:
            if client and server and self._local_users.is_trusted(client, server):
                return
            cause = ""
        except OSError as error:
            cause = f"The system did not report which user made this connection ({error.strerror}). "
        raise GatewayError(
            ErrorCode.PERMISSION_DENIED,
            f"This gateway has no key, so only root and the OS user who started it may connect. {cause}"
            "Start it with GATEWAY_API_KEY and send that key, or with GATEWAY_ALLOW_NO_KEY=true to admit everyone.",
        )

    def _reject_foreign_host_or_origin(self, headers: dict[bytes, bytes]) -> None:
        # A web page can post to loopback, which shows in Origin, or point its DNS name there, which shows in Host.
        host = headers.get(b"host", b"localhost").decode("latin-1")
        origin = headers.get(b"origin")
        if not self._is_allowed_host(_parse_hostname(f"//{host}")):
            raise _foreign_header_error(
                "Host", "Use localhost, list the name in GATEWAY_ALLOWED_HOSTS, or set GATEWAY_API_KEY."
            )
        if origin is not None and origin.decode("latin-1").partition("://")[2] != host:
            raise _foreign_header_error("Origin", "Set GATEWAY_API_KEY to serve a web page.")

    def _reject_proxied_request(self, headers: dict[bytes, bytes]) -> None:
        # A proxy may run as root or as the gateway's own user. If the keys were lost, it would let everyone in.
        if self._allow_no_key or headers.keys().isdisjoint(_PROXY_HEADERS):
            return
        if _parse_hostname(f"//{headers.get(b'host', b'').decode('latin-1')}") not in self._allowed_hosts:
            raise GatewayError(
                ErrorCode.PERMISSION_DENIED,
                "A gateway with no key refuses a request that came through a proxy. If it should have keys, check "
                "`gateway keys list`. Otherwise set GATEWAY_API_KEY, or GATEWAY_ALLOW_NO_KEY=true to admit everyone.",
            )

    def _is_allowed_host(self, hostname: str) -> bool:
        # An address, unlike a name, cannot be pointed here by someone else.
        return (
            is_loopback(hostname)
            or hostname in self._allowed_hosts
            or bool(self._exposed and parse_ip_address(hostname))
        )


def _read_credentials_of_all_protocols(headers: dict[bytes, bytes], query: bytes) -> tuple[bytes, ...]:
    """For a path with no endpoint. A client with a valid key must get the 404, whichever way it sends the key."""
    return tuple(dict.fromkeys(secret for each in PROTOCOLS for secret in each.credentials(headers, query)))


def _parse_hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _foreign_header_error(header: str, advice: str) -> GatewayError:
    return GatewayError(
        ErrorCode.PERMISSION_DENIED, f"A gateway with no key refuses a foreign {header} header. {advice}"
    )
