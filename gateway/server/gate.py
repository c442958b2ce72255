"""Who may call. With a key, those who have it. Without one, programs on this machine, and no web page."""

import hmac
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.core.errors import Code, ConfigError, GatewayError
from gateway.core.settings import Settings
from gateway.transport.guard import is_loopback, literal_address

OPEN_PATHS = frozenset({"/health", "/ping", "/ready"})


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._key = settings.api_key.encode() if settings.api_key else None
        self._allowed_hosts = settings.allowed_hosts
        self._exposed = not is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and scope["path"] not in OPEN_PATHS:
            headers = dict(scope["headers"])
            if self._key:
                self._check_key(self._key, headers)
            else:
                self._check_no_web_page(headers)
        await self._app(scope, receive, send)

    def _check_key(self, key: bytes, headers: dict[bytes, bytes]) -> None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = (token.strip() if scheme.lower() == b"bearer" else b"", headers.get(b"x-api-key", b""))
        if not any(hmac.compare_digest(candidate, key) for candidate in offered):
            message = "The gateway's key is missing or wrong. Send the value of GATEWAY_API_KEY as a bearer token."
            raise GatewayError(Code.INVALID_API_KEY, message)

    def _check_no_web_page(self, headers: dict[bytes, bytes]) -> None:
        # A page can post to loopback, or point its own name at it. The first shows in Origin, the second in Host.
        host = headers.get(b"host", b"localhost").decode("latin-1")
        origin = headers.get(b"origin")
        if not self._is_ours(_hostname(f"//{host}")):
            raise _foreign("Host", "Use localhost, list the name in GATEWAY_ALLOWED_HOSTS, or set GATEWAY_API_KEY.")
        if origin is not None and origin.decode("latin-1").partition("://")[2] != host:
            raise _foreign("Origin", "Set GATEWAY_API_KEY to serve a web page.")

    def _is_ours(self, hostname: str) -> bool:
        # An address, unlike a name, cannot be pointed here by someone else.
        return (
            is_loopback(hostname)
            or hostname in self._allowed_hosts
            or bool(self._exposed and literal_address(hostname))
        )


def check_exposure(settings: Settings) -> None:
    if not (is_loopback(settings.host) or settings.api_key or settings.allow_no_key):
        raise ConfigError(
            f"Serving on {settings.host} with no key would let anyone who can reach it spend your tokens. "
            "Set GATEWAY_API_KEY or, if that is what you want, GATEWAY_ALLOW_NO_KEY=true."
        )


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _foreign(header: str, cure: str) -> GatewayError:
    return GatewayError(Code.PERMISSION_DENIED, f"A gateway with no key refuses a foreign {header} header. {cure}")
