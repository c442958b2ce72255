"""The pool of connections to one host. It knows whether a request was sent on a connection that had been idle."""

import ssl
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.connector import Connection

# An agent often pauses for a minute while a tool runs. NAT gateways silently drop a connection after about four.
IDLE_SECONDS = 90.0

_reused: ContextVar[bool] = ContextVar("reused", default=False)  # About the current task's last connection.


class ConnectionPool(aiohttp.TCPConnector):
    def __init__(self, tls: ssl.SSLContext, resolver: AbstractResolver) -> None:
        super().__init__(limit=0, ssl=tls, resolver=resolver, keepalive_timeout=IDLE_SECONDS)
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, *arguments: Any, **keywords: Any) -> Connection:
        _reused.set(False)
        connection = await super().connect(*arguments, **keywords)
        if connection.protocol in self._used:
            _reused.set(True)
        else:
            self._used.add(connection.protocol)
        return connection

    def close_idle_connections(self) -> None:
        """If one idle connection was dead, the others probably are too. The retry must not get one of them."""
        for idle in self._conns.values():
            for protocol, _ in idle:
                protocol.abort()


def is_closed_idle_connection_error(error: BaseException) -> bool:
    """Whether the current task's request failed because a connection from the pool was closed by the other side."""
    closed = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionError)
    return isinstance(error, closed) and _reused.get()
