"""`Connector`: opens a connection to an origin, directly or through a proxy, and with TLS if its scheme is https."""

import asyncio
import socket
import ssl
import time
from collections.abc import Awaitable, Callable

import aiohappyeyeballs
import httptools
import httpx

from gateway.core.profile import NetworkPolicy
from gateway.transport.guard import check_address, check_resolved_addresses, is_loopback, parse_ip_address
from gateway.transport.proxy import Proxy
from gateway.transport.response import MAX_UNREAD, create_parser

Resolver = Callable[[str], Awaitable[list[str]]]  # Gives the IP addresses of a host name.
# The transport that carries HTTP, and the TCP transport below it. Without TLS they are the same.
Transports = tuple[asyncio.Transport, asyncio.Transport]

USER_AGENT = "responses-gateway"
_LOOKUP_SECONDS = 10.0  # Connections that are opened within this time share one lookup.
_NEXT_ADDRESS_DELAY = 0.25  # If an address has not answered by then, the next is tried beside it (RFC 8305).


async def resolve_with_system(host: str) -> list[str]:
    # With AI_ADDRCONFIG, Windows does not resolve localhost while it has no network.
    flags = 0 if is_loopback(host) else socket.AI_ADDRCONFIG
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
    return [str(address[0]) for *_, address in found]


class Connector:
    def __init__(
        self, origin: httpx.URL, network: NetworkPolicy, tls: ssl.SSLContext, resolve: Resolver, proxy: Proxy | None
    ) -> None:
        self._origin = origin
        self._network = network
        self._tls = tls
        self._resolve = resolve
        self._proxy = proxy
        self._lookup: asyncio.Future[list[str]] | None = None
        self._lookup_expires = 0.0

    async def connect(self, protocol: asyncio.Protocol) -> Transports:
        """Raises `OSError`, or `GatewayError` if the destination guard or the proxy refuses."""
        origin, proxy = self._origin, self._proxy
        if literal := parse_ip_address(_host_of(origin)):
            check_address(self._network, literal)
        if proxy is None:
            return await self._open(origin, self._network, protocol)
        tunnel = _TunnelReply() if origin.scheme == "https" else None
        try:
            # The only name that is resolved here is the proxy's, which the operator chose.
            transport, tcp = await self._open(proxy.settings.url, NetworkPolicy.TRUSTED, tunnel or protocol)
        except OSError as error:
            raise proxy.connection_error(error) from None
        if tunnel is None:
            return transport, tcp
        try:
            await self._request_tunnel(transport, tunnel, proxy)
            return await self._start_tls(transport, origin, protocol), tcp
        except BaseException:
            tcp.abort()
            raise

    def close(self) -> None:
        if self._lookup:
            self._lookup.cancel()

    async def _open(self, url: httpx.URL, network: NetworkPolicy, protocol: asyncio.Protocol) -> Transports:
        host, port = _host_of(url), _port_of(url)
        literal = parse_ip_address(host)
        addresses = [str(literal)] if literal else await self._look_up_and_check(host, network)
        candidates: list[aiohappyeyeballs.AddrInfoType] = [
            (socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port))
            for address in addresses
        ]
        if url.scheme != "https":
            tcp = await _connect_tcp(candidates, protocol)
            return tcp, tcp
        while True:
            tcp = await _connect_tcp(candidates, asyncio.Protocol())
            try:
                return await self._start_tls(tcp, url, protocol), tcp
            except OSError:
                # One of a host's servers may accept connections and still be broken.
                aiohappyeyeballs.pop_addr_infos_interleave(candidates)
                if not candidates:
                    raise

    async def _look_up_and_check(self, host: str, network: NetworkPolicy) -> list[str]:
        """The addresses that are checked are the ones that are connected to, so a name cannot change in between."""
        if self._lookup is None or time.monotonic() >= self._lookup_expires:
            self._lookup = asyncio.ensure_future(self._resolve(host))
            self._lookup_expires = time.monotonic() + _LOOKUP_SECONDS
            self._lookup.add_done_callback(self._forget_failed_lookup)
        addresses = await asyncio.shield(self._lookup)
        check_resolved_addresses(network, addresses)
        return addresses

    def _forget_failed_lookup(self, lookup: "asyncio.Future[list[str]]") -> None:
        if (lookup.cancelled() or lookup.exception()) and lookup is self._lookup:
            self._lookup = None

    async def _request_tunnel(self, transport: asyncio.Transport, reply: "_TunnelReply", proxy: Proxy) -> None:
        host = _host_of(self._origin)
        target = f"{f'[{host}]' if ':' in host else host}:{_port_of(self._origin)}"
        if not transport.is_closing():
            headers = f"Host: {target}\r\nuser-agent: {USER_AGENT}\r\n{proxy.login_header}"
            transport.write(f"CONNECT {target} HTTP/1.1\r\n{headers}\r\n".encode())
        if not (status := await reply.status):
            raise proxy.connection_error(ConnectionError())
        if status >= 300:
            raise proxy.refusal_error(status)

    async def _start_tls(
        self, transport: asyncio.Transport, url: httpx.URL, protocol: asyncio.Protocol
    ) -> asyncio.Transport:
        loop, name = asyncio.get_running_loop(), _host_of(url).rstrip(".")
        if transport.is_closing():
            raise ConnectionError
        if (secure := await loop.start_tls(transport, protocol, self._tls, server_hostname=name)) is None:
            raise ConnectionError
        return secure


class _TunnelReply(asyncio.Protocol):
    """Reads a proxy's reply to CONNECT. `status` is 0 if there was none."""

    def __init__(self) -> None:
        self.status: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._parser = create_parser(self)
        self._size = 0

    def data_received(self, data: bytes) -> None:
        self._size += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._set_status(0)
        if self._size > MAX_UNREAD:
            self._set_status(0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._set_status(0)

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self._set_status(status)

    def _set_status(self, status: int) -> None:
        if not self.status.done():
            self.status.set_result(status)


async def _connect_tcp(
    candidates: list[aiohappyeyeballs.AddrInfoType], protocol: asyncio.Protocol
) -> asyncio.Transport:
    connected = await aiohappyeyeballs.start_connection(candidates, happy_eyeballs_delay=_NEXT_ADDRESS_DELAY)
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return (await asyncio.get_running_loop().create_connection(lambda: protocol, sock=connected))[0]


def _host_of(url: httpx.URL) -> str:
    return url.raw_host.decode()


def _port_of(url: httpx.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)
