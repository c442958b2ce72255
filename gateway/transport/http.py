"""`HttpTransport`: sends requests to one host over pooled connections. It maps network failures to `GatewayError`.

See `docs/adr/the-transport-is-called-directly.md`.
"""

import asyncio
import functools
import socket
import ssl
import time
from collections.abc import Mapping
from typing import NamedTuple

import httptools
import httpx

from gateway.core.errors import ErrorCode, GatewayError, Recovery, protocol_error
from gateway.core.profile import NetworkPolicy
from gateway.transport.connector import USER_AGENT, Connector, Resolver, resolve_with_system
from gateway.transport.pool import Connection, ConnectionPool
from gateway.transport.proxy import Proxy, proxy_for
from gateway.transport.response import HttpResponse, timeout_error

CONNECT_TIMEOUT = 10.0


class _Target(NamedTuple):
    origin: str
    host: str  # With its port, unless that is the scheme's default.
    path: str  # With its query.


class HttpTransport:
    def __init__(
        self,
        url: str,
        *,
        name: str,
        network: NetworkPolicy,
        tls: ssl.SSLContext,
        trust_hint: str = "",
        resolver: Resolver = resolve_with_system,
        direct: bool = False,
    ) -> None:
        """`trust_hint` is the advice for an untrusted certificate. `direct` ignores the proxy variables."""
        address = httpx.URL(url)
        self._name = f"{name} at {address.netloc.decode()}"
        self._trust_hint = trust_hint
        self._proxy: Proxy | None = None if direct else proxy_for(address)
        self._create_connector = functools.partial(
            Connector, network=network, tls=tls, resolve=resolver, proxy=self._proxy
        )
        self._pools: dict[str, ConnectionPool] = {}

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes | None,
        *,
        timeout: float,
        return_redirect: bool = False,
    ) -> HttpResponse:
        """A redirect is never followed. It raises, unless `return_redirect` is set."""
        if self._proxy:
            self._proxy.raise_if_login_recently_rejected()
        target, body = _parse_url(url), content or b""
        head = self._encode_head(method, target, headers, len(body))
        if (pool := self._pools.get(target.origin)) is None:
            pool = self._pools[target.origin] = ConnectionPool(self._create_connector(httpx.URL(target.origin)))
        connection = pool.take_idle() or await self._connect(pool, timeout)
        started, response = time.monotonic(), connection.send(head, body, timeout)
        try:
            await response.wait_for_headers()
            if response.status_code != 200:
                self._raise_if_unusable(response, connection, pool, time.monotonic() - started, return_redirect)
        except BaseException:
            await response.close()
            raise
        return response

    async def close(self) -> None:
        for pool in self._pools.values():
            pool.close()
        await asyncio.sleep(0)  # The sockets close when the event loop next runs.

    def _encode_head(self, method: str, target: _Target, headers: Mapping[str, str], length: int) -> bytes:
        fields = {"Host": target.host, "user-agent": USER_AGENT, **headers}
        if length or method not in ("GET", "HEAD"):
            fields["Content-Length"] = str(length)
        lines = "\r\n".join(map(": ".join, fields.items()))
        if not lines.count("\r") == lines.count("\n") == len(fields) - 1 or "\0" in lines:
            raise ValueError("A header has a line break or a NUL.")
        if self._proxy and target.origin.startswith("http:"):  # Without a tunnel, the proxy reads the request.
            lines = self._proxy.login_header + lines
            return f"{method} {target.origin}{target.path} HTTP/1.1\r\n{lines}\r\n\r\n".encode()
        return f"{method} {target.path} HTTP/1.1\r\n{lines}\r\n\r\n".encode()

    async def _connect(self, pool: ConnectionPool, timeout: float) -> Connection:
        try:
            async with asyncio.timeout(min(CONNECT_TIMEOUT, timeout / 2)):
                return await pool.connect()
        except TimeoutError:
            message = f"Connecting to {self._name} timed out. {self._advice}"
            raise GatewayError(ErrorCode.PROVIDER_TIMEOUT, message, recovery=Recovery.WAIT) from None
        except OSError as error:
            raise self._map_network_error(error) from None

    def _raise_if_unusable(
        self,
        response: HttpResponse,
        connection: Connection,
        pool: ConnectionPool,
        seconds: float,
        return_redirect: bool,
    ) -> None:
        status, error = response.status_code, response.error
        if 300 <= status < 400 and not return_redirect:
            message = f"{self._name} answered with a redirect, which is never followed. Configure the final URL."
            raise GatewayError(ErrorCode.DESTINATION_MISMATCH, message)
        if status == 407 and self._proxy:  # For an http URL the proxy answers the request itself.
            raise self._proxy.refusal_error(407)
        if status:
            return
        if isinstance(error, TimeoutError):
            raise timeout_error()
        if isinstance(error, httptools.HttpParserError):
            raise protocol_error("it is not HTTP")
        # After a long wait the provider has probably read the request, so the connection was not closed while idle.
        if connection.is_reused and seconds < CONNECT_TIMEOUT:
            pool.close_idle_connections()  # They are probably dead too, and the retry must not get one of them.
            message = f"{self._name} closed the connection. Try again."
            raise GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.RECONNECT)
        raise self._map_network_error(error)

    @property
    def _advice(self) -> str:
        return self._proxy.advice if self._proxy else "Check the URL, the network and any proxy."

    def _map_network_error(self, error: Exception | None) -> GatewayError:
        if isinstance(error, ssl.SSLCertVerificationError):
            why = getattr(error, "verify_message", "unverified")
            hint = self._trust_hint if "issuer" in why or "self" in why else "Check the URL and this machine's clock."
            message = f"The TLS certificate of {self._name} is not trusted ({why}). {hint}"
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message.strip(), status=424)
        if isinstance(error, ssl.SSLError):
            message = (
                f"TLS with {self._name} failed. Check that the server uses HTTPS, "
                "and whether it requires a client certificate."
            )
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message, status=424)
        why = "its name does not resolve" if isinstance(error, socket.gaierror) else "no connection"
        message = f"{self._name} cannot be reached: {why}. {self._advice}"
        return GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.WAIT)


@functools.lru_cache(maxsize=256)
def _parse_url(url: str) -> _Target:
    parsed = httpx.URL(url)
    host = parsed.netloc.decode()
    return _Target(f"{parsed.scheme}://{host}", host, parsed.raw_path.decode())
