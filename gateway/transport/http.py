"""`HttpTransport`: pooled HTTP to one host, with the network's failures told in our own words.

It calls the transport directly. httpx's client would add cookies, redirects and default headers, and none is wanted.
"""

import asyncio
import functools
import ssl
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import cast

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver
from aiohttp.connector import Connection
from httpx_aiohttp import AiohttpTransport
from httpx_aiohttp.transport import AiohttpResponseStream

from gateway.core.errors import ConfigError, ErrorCode, GatewayError, Recovery, protocol_error
from gateway.core.profile import NetworkPolicy
from gateway.transport.guard import GuardedResolver, check_address, is_loopback, literal_address

CONNECT_TIMEOUT = 10.0
MAX_REPLY = 128 * 1024 * 1024  # Of a body that is read whole.
_SENT_AT_ONCE = 64 * 1024  # A body up to this size fits the buffers on its way, so sending it cannot stall.

# What the HTTP stack raises: httpx-aiohttp passes some of aiohttp's errors on as they are.
NETWORK_ERRORS = (httpx.TransportError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_parsed = functools.lru_cache(maxsize=256)(httpx.URL)


class _Response(aiohttp.ClientResponse):
    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        transport, protocol = connection.transport, connection.protocol

        def drop_what_is_unsent() -> None:
            # A close waits to send it, so a host that has stopped reading would hold the socket and the body for good.
            if transport and transport.get_write_buffer_size():
                transport.abort()

        def stop_counting_silence() -> None:
            # aiohttp starts counting anew after a pause, even if the body ended meanwhile. The time would run out
            # in the pool, and the next request on this connection would fail at once.
            if protocol is not None:
                protocol.read_timeout = None
                protocol.start_timeout()

        connection.add_callback(drop_what_is_unsent)
        connection.add_callback(stop_counting_silence)
        try:
            return await super().start(connection)
        except BaseException:
            if transport:
                transport.abort()  # Over TLS, the write buffer does not show all that is unsent.
            raise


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
        address = httpx.URL(url)
        self._name = f"{name} at {address.host}"
        self._trust_hint = trust_hint
        self._network = network
        self._literal = literal_address(address.raw_host.decode())
        proxy = None if direct else proxy_for(address)

        def session() -> aiohttp.ClientSession:
            # Behind a proxy the only name resolved here is the proxy's, which the operator chose.
            guard = GuardedResolver(NetworkPolicy.TRUSTED if proxy else network, resolver())
            connector = aiohttp.TCPConnector(limit=0, ssl=tls, resolver=guard)
            no_cookies = aiohttp.DummyCookieJar()
            return aiohttp.ClientSession(connector=connector, cookie_jar=no_cookies, response_class=_Response)

        self._transport = AiohttpTransport(verify=tls, proxy=proxy, client=session)

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> httpx.Response:
        """Returns once the headers have come. `timeout` is the longest silence, from then on too."""
        response = await self.send_raw(method, _parsed(url), headers, content, timeout=timeout)
        if 300 <= response.status_code < 400:
            await release(response)
            message = f"{self._name} answered with a redirect, which is never followed. Configure the final URL."
            raise GatewayError(ErrorCode.DESTINATION_MISMATCH, message)
        return response

    async def send_raw(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> httpx.Response:
        """Like `send`, but a redirect is the caller's to judge."""
        if self._literal:
            check_address(self._network, self._literal)
        connect = min(CONNECT_TIMEOUT, timeout)
        request = httpx.Request(
            method,
            url,
            headers={"user-agent": "responses-gateway", **headers},
            # Given `content`, httpx would work out Host and Content-Length, and aiohttp does that anyway.
            stream=httpx.ByteStream(content or b""),
            extensions={"timeout": {"connect": connect, "read": timeout}},
        )
        request.headers.encoding = "ascii"  # As httpx has just encoded them. Untold, it decodes each one to find out.
        try:
            if len(request.read()) <= _SENT_AT_ONCE:
                return await self._transport.handle_async_request(request)
            # aiohttp counts silence only once the body is sent, and a host that has stopped reading never lets it be.
            async with asyncio.timeout(connect + timeout):
                return await self._transport.handle_async_request(request)
        except NETWORK_ERRORS as error:
            raise self._unreachable(error) from None

    async def close(self) -> None:
        await self._transport.aclose()

    def _unreachable(self, error: Exception) -> GatewayError:
        cause = error.__cause__ or error
        if isinstance(cause, aiohttp.ClientConnectorCertificateError):
            why = getattr(cause.certificate_error, "verify_message", "unverified")
            hint = self._trust_hint if "issuer" in why or "self" in why else "Check the URL and this machine's clock."
            message = f"The TLS certificate of {self._name} is not trusted ({why}). {hint}"
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message.strip(), status=424)
        if isinstance(cause, ssl.SSLError) or isinstance(cause.__cause__, ssl.SSLError):
            message = f"TLS with {self._name} failed. Check that it speaks HTTPS, and if it wants a client certificate."
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message, status=424)
        if isinstance(error, httpx.ConnectTimeout):
            return GatewayError(
                ErrorCode.PROVIDER_TIMEOUT, f"Connecting to {self._name} timed out.", recovery=Recovery.WAIT
            )
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            return _too_slow()
        if isinstance(cause, aiohttp.ClientResponseError) and not isinstance(error, httpx.ProxyError):
            return protocol_error("it is not HTTP")
        why = "its name does not resolve" if isinstance(cause, aiohttp.ClientConnectorDNSError) else "no connection"
        message = f"{self._name} cannot be reached: {why}. Check the URL, the network and any proxy."
        return GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.WAIT)


async def read_some(response: httpx.Response) -> bytes:
    """All that has arrived, or nothing at the body's end. What arrived before a failure is given before it is raised.

    The transport's own iterator gives neither: it cuts a read into small pieces, and drops what came with a reset.
    """
    content = _beneath(response).content
    try:
        return await content.readany()
    except NETWORK_ERRORS as error:
        content.set_exception(None)  # type: ignore[arg-type]
        rest = content.read_nowait()
        content.set_exception(error)
        if rest:
            return rest
        raise


def at_eof(response: httpx.Response) -> bool:
    """Its body has ended, and all of it has been read."""
    return _beneath(response).content.at_eof()


def content_type(response: httpx.Response) -> str:
    return _beneath(response).headers.get("content-type", "")  # httpx would first decode every other header.


def _beneath(response: httpx.Response) -> aiohttp.ClientResponse:
    stream: AiohttpResponseStream = response.stream  # type: ignore[assignment]
    return stream._aiohttp_response


async def release(response: httpx.Response) -> None:
    """Gives the connection back, or closes it if the body was not read to its end."""
    await cast(httpx.AsyncByteStream, response.stream).aclose()


async def read_body(response: httpx.Response, limit: int = MAX_REPLY) -> bytes:
    """Stops just past `limit`, so a caller that minds can tell by the length."""
    body = bytearray()
    try:
        while chunk := await read_some(response):
            body += chunk
            if len(body) > limit:
                break
    except NETWORK_ERRORS as error:
        raise map_read_error(error) from None
    finally:
        await release(response)
    return bytes(body)


def map_read_error(error: Exception) -> GatewayError:
    """For a failure in the middle of a body."""
    timed_out = isinstance(error, httpx.TimeoutException | TimeoutError)
    return _too_slow() if timed_out else protocol_error("the connection was cut")


def _too_slow() -> GatewayError:
    return GatewayError(
        ErrorCode.PROVIDER_TIMEOUT, "The provider was silent for longer than the route's timeout. Try again."
    )


def proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme)
    if not proxy or is_loopback(url.host) or urllib.request.proxy_bypass(url.host):
        return None
    with suppress(ValueError, httpx.InvalidURL):
        chosen = httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}")
        if chosen.url.scheme in ("http", "https"):
            return chosen
    raise ConfigError(f"{url.scheme.upper()}_PROXY must be an http or https URL. SOCKS is not supported.")
