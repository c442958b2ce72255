"""`HttpTransport`: pooled HTTP connections to one host. It maps network failures to `GatewayError`.

httpx parses the URLs and aiohttp carries the bytes. See `docs/adr/the-transport-is-called-directly.md`.
"""

import asyncio
import functools
import ssl
import time
from collections.abc import Callable, Mapping
from typing import cast

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver, AbstractStreamWriter
from aiohttp.http import StreamWriter
from yarl import URL

from gateway.core.errors import ErrorCode, GatewayError, Recovery, protocol_error
from gateway.core.profile import NetworkPolicy
from gateway.transport.guard import GuardedResolver, check_address, parse_ip_address
from gateway.transport.pool import ConnectionPool, is_closed_idle_connection_error
from gateway.transport.proxy import Proxy, proxy_for

CONNECT_TIMEOUT = 10.0
_SMALL_BODY = 64 * 1024  # A body up to this size fits in the socket's buffers, so sending it cannot stall.

_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_UNWANTED_HEADERS = ("Accept", "Accept-Encoding", "Content-Type")  # aiohttp would add these.


class HttpResponse:
    __slots__ = ("_content", "_response", "_timeout", "_timer", "_waiting_since", "headers", "status_code")

    def __init__(self, response: aiohttp.ClientResponse, timeout: float) -> None:
        self._response = response
        self._content = response.content
        self._timeout = timeout
        # One timer serves all reads. A new one for each frame would cost more than parsing the frame.
        self._timer: asyncio.TimerHandle | None = None
        self._waiting_since: float | None = None
        self.status_code = response.status
        self.headers: Mapping[str, str] = response.headers

    @property
    def at_eof(self) -> bool:
        return self._content.at_eof()

    async def read_chunk(self) -> bytes:
        content = self._content
        if self._timer is None and not content.is_eof():
            self._timer = asyncio.get_running_loop().call_later(self._timeout, self._fail_read_or_restart_timer)
        self._waiting_since = time.monotonic()
        try:
            return await content.readany()
        except TimeoutError:
            raise _timeout_error() from None
        except _NETWORK_ERRORS:
            # The bytes that arrived before the failure come first. The next read raises again.
            content.set_exception(None)  # type: ignore[arg-type]
            chunk = content.read_nowait()
            content.set_exception(ConnectionResetError())
            if chunk:
                return chunk
            raise protocol_error("the connection was cut") from None
        finally:
            self._waiting_since = None

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._response.release()

    def _fail_read_or_restart_timer(self) -> None:
        self._timer = None
        if self._waiting_since is None:
            return  # Nobody is reading, perhaps because the client is slow. The next read starts the timer again.
        if (remaining := self._waiting_since + self._timeout - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(remaining, self._fail_read_or_restart_timer)
        else:
            self._content.set_exception(TimeoutError())


class _AbortableLargeBody(aiohttp.Payload):
    """Aborts the connection if sending is interrupted. A normal close would wait for a host that no longer reads."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._size = len(content)
        self._socket: asyncio.Transport | None = None

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return bytes(self._value).decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        self._socket = cast(StreamWriter, writer).transport
        try:
            await writer.write(self._value)
            await writer.drain()
        except BaseException:
            self.abort()
            raise

    def abort(self) -> None:
        if self._socket:
            self._socket.abort()


class HttpTransport:
    def __init__(
        self,
        url: str,
        *,
        name: str,
        network: NetworkPolicy,
        tls: ssl.SSLContext,
        trust_hint: str = "",
        resolver: Callable[[], AbstractResolver] = aiohttp.ThreadedResolver,
        direct: bool = False,
    ) -> None:
        """`trust_hint` is the advice for an untrusted certificate. `direct` ignores the proxy variables."""
        address = httpx.URL(url)
        self._name = f"{name} at {address.netloc.decode()}"
        self._trust_hint = trust_hint
        self._network = network
        self._literal = parse_ip_address(address.raw_host.decode())
        self._proxy: Proxy | None = None if direct else proxy_for(address)
        self._tls = tls
        self._resolver = resolver

    @functools.cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Created by the first request, because it needs a running event loop."""
        # Behind a proxy the only name resolved here is the proxy's, which the operator chose.
        guard = GuardedResolver(NetworkPolicy.TRUSTED if self._proxy else self._network, self._resolver())
        return aiohttp.ClientSession(
            connector=ConnectionPool(self._tls, guard),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"user-agent": "responses-gateway"},
            skip_auto_headers=_UNWANTED_HEADERS,
            auto_decompress=False,
            proxy=self._proxy.url if self._proxy else None,
        )

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> HttpResponse:
        response = await self.send_allowing_redirect_reply(method, url, headers, content, timeout=timeout)
        if 300 <= response.status_code < 400:
            await response.close()
            message = f"{self._name} answered with a redirect, which is never followed. Configure the final URL."
            raise GatewayError(ErrorCode.DESTINATION_MISMATCH, message)
        return response

    async def send_allowing_redirect_reply(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> HttpResponse:
        """Like `send`, but it returns a redirect instead of raising."""
        if self._literal:
            check_address(self._network, self._literal)
        if self._proxy:
            self._proxy.raise_if_login_recently_rejected()
        large_body = _AbortableLargeBody(content) if content and len(content) > _SMALL_BODY else None
        started = time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                accepted = await self._session.request(
                    method,
                    _parse_url(url),
                    headers=headers,
                    data=large_body or content or None,
                    allow_redirects=False,
                    timeout=_connect_timeout(timeout),
                )
        except BaseException as error:
            if large_body:
                large_body.abort()
            if isinstance(error, _NETWORK_ERRORS):
                raise self._map_send_error(error, time.monotonic() - started) from None
            raise
        response = HttpResponse(accepted, timeout)
        if self._proxy and response.status_code == 407:  # For an http URL the proxy answers the request itself.
            await response.close()
            raise self._proxy.refusal_error(407)
        return response

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    def _map_send_error(self, error: Exception, seconds: float) -> GatewayError:
        if self._proxy and (proxy_error := self._proxy.map_error(error)):
            return proxy_error
        # After a long wait the provider has probably read the request, so the connection was not closed while idle.
        if is_closed_idle_connection_error(error) and seconds < CONNECT_TIMEOUT:
            cast(ConnectionPool, self._session.connector).close_idle_connections()
            message = f"{self._name} closed the connection. Try again."
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.RECONNECT)
        advice = self._proxy.advice if self._proxy else "Check the URL, the network and any proxy."
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            why = getattr(error.certificate_error, "verify_message", "unverified")
            hint = self._trust_hint if "issuer" in why or "self" in why else "Check the URL and this machine's clock."
            message = f"The TLS certificate of {self._name} is not trusted ({why}). {hint}"
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message.strip(), status=424)
        if isinstance(error, ssl.SSLError) or isinstance(error.__cause__, ssl.SSLError):
            message = (
                f"TLS with {self._name} failed. Check that the server uses HTTPS, "
                "and whether it requires a client certificate."
            )
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message, status=424)
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            message = f"Connecting to {self._name} timed out. {advice}"
            return GatewayError(ErrorCode.PROVIDER_TIMEOUT, message, recovery=Recovery.WAIT)
        if isinstance(error, TimeoutError):
            return _timeout_error()
        if isinstance(error, aiohttp.ClientResponseError):
            return protocol_error("it is not HTTP")
        why = "its name does not resolve" if isinstance(error, aiohttp.ClientConnectorDNSError) else "no connection"
        message = f"{self._name} cannot be reached: {why}. {advice}"
        return GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.WAIT)


@functools.lru_cache(maxsize=256)
def _parse_url(url: str) -> URL:
    return URL(str(httpx.URL(url)), encoded=True)


@functools.lru_cache(maxsize=64)
def _connect_timeout(timeout: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=min(CONNECT_TIMEOUT, timeout / 2))


def _timeout_error() -> GatewayError:
    message = "The provider sent nothing for longer than the route's timeout. Try again, or raise the timeout."
    return GatewayError(ErrorCode.PROVIDER_TIMEOUT, message)
