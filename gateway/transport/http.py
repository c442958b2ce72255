"""`HttpTransport`: pooled HTTP connections to one host. It maps network failures to `GatewayError`.

It calls httpx's transport directly. An httpx client would add cookies, redirects and default headers.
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
from httpx_aiohttp import AiohttpTransport
from httpx_aiohttp.transport import AiohttpResponseStream

from gateway.core.errors import ErrorCode, GatewayError, Recovery, protocol_error
from gateway.core.profile import NetworkPolicy
from gateway.transport.guard import GuardedResolver, check_address, literal_address
from gateway.transport.pool import ConnectionPool, connection_was_idle
from gateway.transport.proxy import Proxy, proxy_for

CONNECT_TIMEOUT = 10.0
_SMALL_BODY = 64 * 1024  # A body up to this size fits in the socket's buffers, so sending it cannot stall.

# httpx-aiohttp lets some of aiohttp's errors through unchanged.
_NETWORK_ERRORS = (httpx.TransportError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_parse_url = functools.lru_cache(maxsize=256)(httpx.URL)


class HttpResponse:
    """Reads from aiohttp's buffer. httpx's iterator splits a read into pieces, and loses the data before a reset."""

    __slots__ = ("_content", "_stream", "_timeout", "headers", "status_code")

    def __init__(self, response: httpx.Response, timeout: float) -> None:
        self._stream = cast(AiohttpResponseStream, response.stream)
        self._content = self._stream._aiohttp_response.content
        self._timeout = timeout
        self.status_code = response.status_code
        self.headers: Mapping[str, str] = self._stream._aiohttp_response.headers

    @property
    def at_eof(self) -> bool:
        return self._content.at_eof()

    async def read_chunk(self) -> bytes:
        content = self._content
        try:
            if (chunk := content.read_nowait()) or content.at_eof():
                return chunk
            async with asyncio.timeout(self._timeout):
                return await content.readany()
        except _NETWORK_ERRORS as error:
            if isinstance(error, TimeoutError):
                raise _timed_out() from None
            # The bytes that arrived before the failure come first. The next read raises again.
            content.set_exception(None)  # type: ignore[arg-type]
            chunk = content.read_nowait()
            content.set_exception(ConnectionResetError())
            if chunk:
                return chunk
            raise protocol_error("the connection was cut") from None

    async def close(self) -> None:
        await self._stream.aclose()


class _LargeBody(aiohttp.Payload, httpx.AsyncByteStream):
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
        self._literal = literal_address(address.raw_host.decode())
        self._proxy: Proxy | None = None if direct else proxy_for(address)
        self._pool: ConnectionPool | None = None
        proxy = self._proxy.settings if self._proxy else None

        def session() -> aiohttp.ClientSession:
            # Behind a proxy the only name resolved here is the proxy's, which the operator chose.
            guard = GuardedResolver(NetworkPolicy.TRUSTED if proxy else network, resolver())
            self._pool = ConnectionPool(tls, guard)
            return aiohttp.ClientSession(connector=self._pool, cookie_jar=aiohttp.DummyCookieJar())

        self._transport = AiohttpTransport(verify=tls, proxy=proxy, client=session)

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> HttpResponse:
        response = await self.send_raw(method, _parse_url(url), headers, content, timeout=timeout)
        if 300 <= response.status_code < 400:
            await response.close()
            message = f"{self._name} answered with a redirect, which is never followed. Configure the final URL."
            raise GatewayError(ErrorCode.DESTINATION_MISMATCH, message)
        return response

    async def send_raw(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> HttpResponse:
        """Like `send`, but it returns a redirect instead of raising."""
        if self._literal:
            check_address(self._network, self._literal)
        if self._proxy:
            self._proxy.check_login()
        large_body = _LargeBody(content) if content and len(content) > _SMALL_BODY else None
        request = httpx.Request(
            method,
            url,
            headers={"user-agent": "responses-gateway", **headers},
            # With `content=`, httpx would compute Host and Content-Length, which aiohttp does anyway.
            stream=large_body or httpx.ByteStream(content or b""),
            extensions={"timeout": {"connect": min(CONNECT_TIMEOUT, timeout / 2)}},
        )
        request.headers.encoding = "ascii"  # Otherwise httpx decodes each header to detect the encoding.
        if not large_body:
            request.read()
        started = time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                response = HttpResponse(await self._transport.handle_async_request(request), timeout)
        except BaseException as error:
            if large_body:
                large_body.abort()
            if isinstance(error, _NETWORK_ERRORS):
                raise self._map_send_error(error, time.monotonic() - started) from None
            raise
        if self._proxy and response.status_code == 407:  # For an http URL the proxy answers the request itself.
            await response.close()
            raise self._proxy.refusal(407)
        return response

    async def close(self) -> None:
        await self._transport.aclose()

    def _map_send_error(self, error: Exception, seconds: float) -> GatewayError:
        cause = error.__cause__ or error
        if self._proxy and (proxy_error := self._proxy.map_error(cause)):
            return proxy_error
        # After a long wait the provider has probably read the request, so the connection was not closed while idle.
        if self._pool and connection_was_idle(cause) and seconds < CONNECT_TIMEOUT:
            self._pool.close_idle_connections()
            message = f"{self._name} closed the connection. Try again."
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.RECONNECT)
        advice = self._proxy.advice if self._proxy else "Check the URL, the network and any proxy."
        if isinstance(cause, aiohttp.ClientConnectorCertificateError):
            why = getattr(cause.certificate_error, "verify_message", "unverified")
            hint = self._trust_hint if "issuer" in why or "self" in why else "Check the URL and this machine's clock."
            message = f"The TLS certificate of {self._name} is not trusted ({why}). {hint}"
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message.strip(), status=424)
        if isinstance(cause, ssl.SSLError) or isinstance(cause.__cause__, ssl.SSLError):
            message = (
                f"TLS with {self._name} failed. Check that the server uses HTTPS, "
                "and whether it requires a client certificate."
            )
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message, status=424)
        if isinstance(error, httpx.ConnectTimeout):
            message = f"Connecting to {self._name} timed out. {advice}"
            return GatewayError(ErrorCode.PROVIDER_TIMEOUT, message, recovery=Recovery.WAIT)
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            return _timed_out()
        if isinstance(error, aiohttp.ClientResponseError):
            return protocol_error("it is not HTTP")
        why = "its name does not resolve" if isinstance(cause, aiohttp.ClientConnectorDNSError) else "no connection"
        message = f"{self._name} cannot be reached: {why}. {advice}"
        return GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.WAIT)


def _timed_out() -> GatewayError:
    message = "The provider sent nothing for longer than the route's timeout. Try again, or raise the timeout."
    return GatewayError(ErrorCode.PROVIDER_TIMEOUT, message)
