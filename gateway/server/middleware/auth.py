"""Who may call. With keys, those who have one. Without any, programs of the gateway's own user, and no web page."""

import sys
from urllib.parse import urlsplit

from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.access import AccessControl
from gateway.access.callers import Caller
from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.settings import Settings
from gateway.server.endpoints.ui import PAGE_FILES
from gateway.server.middleware.local_users import LocalUsers
from gateway.transport.guard import is_loopback, literal_address

# A browser cannot send a key for the page's files. They are the same on every gateway, and the page asks for the key.
OPEN_PATHS = frozenset({"/health", "/ping", "/ready", "/ui/", *PAGE_FILES})
# What watches the gateway would fill the usage log with itself.
_WATCHING = frozenset({"/metrics", "/ui/status", "/ui/clients"})
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-for", b"x-real-ip", b"via")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._allowed_hosts = settings.allowed_hosts
        self._allow_no_key = settings.allow_no_key
        self._exposed = not is_loopback(settings.host)
        self._local_users = LocalUsers() if sys.platform == "linux" and not settings.allow_no_key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and scope["path"] not in OPEN_PATHS:
            team: AccessControl = scope["app"].state.team
            context: RequestContext = scope["context"]
            headers = dict(scope["headers"])
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            offered = (token.strip() if scheme.lower() == b"bearer" else b"", headers.get(b"x-api-key", b""))
            try:
                caller = team.authenticate_cached(offered) or await team.authenticate(offered)
                if caller is team.keyless:
                    self._check_user(scope)
                    self._check_no_web_page(headers)
                    self._check_no_proxy(headers)
            except GatewayError:
                _find_route(scope)
                # The page begins with no key, to learn whether it needs one.
                if any(offered) or scope["path"] not in _WATCHING:
                    team.usage.track_unauthenticated(context)
                raise
            _let_in(caller, scope, context)
        await self._app(scope, receive, send)

    def _check_user(self, scope: Scope) -> None:
        if self._local_users is None:
            return
        client, server = scope.get("client"), scope.get("server")
        try:
            if client and server and self._local_users.is_trusted(client, server):
                return
            cause = "this connection is not known to be theirs"
        except OSError as error:
            cause = f"the system did not tell who made this connection ({error.strerror})"
        raise GatewayError(
            ErrorCode.PERMISSION_DENIED,
            f"A gateway with no key serves only the user who started it and root, and {cause}. "
            "Start it with GATEWAY_API_KEY and send that key, or with GATEWAY_ALLOW_NO_KEY=true to admit everyone.",
        )

    def _check_no_web_page(self, headers: dict[bytes, bytes]) -> None:
        # A page can post to loopback, or point its own name at it. The first shows in Origin, the second in Host.
        host = headers.get(b"host", b"localhost").decode("latin-1")
        origin = headers.get(b"origin")
        if not self._is_ours(_hostname(f"//{host}")):
            raise _foreign("Host", "Use localhost, list the name in GATEWAY_ALLOWED_HOSTS, or set GATEWAY_API_KEY.")
        if origin is not None and origin.decode("latin-1").partition("://")[2] != host:
            raise _foreign("Origin", "Set GATEWAY_API_KEY to serve a web page.")

    def _check_no_proxy(self, headers: dict[bytes, bytes]) -> None:
        # A proxy may run as root or as the gateway's own user. If the keys were lost, it would let everyone in.
        if self._allow_no_key or headers.keys().isdisjoint(_PROXY_HEADERS):
            return
        if _hostname(f"//{headers.get(b'host', b'').decode('latin-1')}") not in self._allowed_hosts:
            raise GatewayError(
                ErrorCode.PERMISSION_DENIED,
                "A gateway with no key refuses a request that came through a proxy. If it should have keys, check "
                "`gateway keys list`. Otherwise set GATEWAY_API_KEY, or GATEWAY_ALLOW_NO_KEY=true to admit everyone.",
            )

    def _is_ours(self, hostname: str) -> bool:
        # An address, unlike a name, cannot be pointed here by someone else.
        return (
            is_loopback(hostname)
            or hostname in self._allowed_hosts
            or bool(self._exposed and literal_address(hostname))
        )


def _let_in(caller: Caller, scope: Scope, context: RequestContext) -> None:
    try:
        caller.check()
        caller.check_path(scope["path"])
    except GatewayError as refusal:
        if refusal.code is ErrorCode.INVALID_API_KEY:
            # A key that leaked is the one that gets revoked, so its rows are rationed like a stranger's.
            context.key = caller.name
            scope["app"].state.team.usage.track_unauthenticated(context)
        else:
            caller.attach(context)
        # A wrong base URL is better told by the router's 404.
        if _find_route(scope) or refusal.code is not ErrorCode.PERMISSION_DENIED:
            raise
    else:
        if scope["path"] not in _WATCHING:
            caller.attach(context)


def _find_route(scope: Scope) -> bool:
    """A refused request never meets the router, and the logs want its route all the same."""
    for route in scope["app"].routes:
        if route.matches(scope)[0] is not Match.NONE:
            scope["route"] = route
            return True
    return False


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _foreign(header: str, cure: str) -> GatewayError:
    return GatewayError(ErrorCode.PERMISSION_DENIED, f"A gateway with no key refuses a foreign {header} header. {cure}")
