"""What a handler needs from the network. `HttpTransport` implements it, and a wrapper can record or replace it."""

from collections.abc import Callable, Mapping
from typing import Protocol

from gateway.core.profile import Profile

MAX_REPLY = 128 * 1024 * 1024  # The limit of a body that is read whole.


class UpstreamResponse(Protocol):
    """A response whose headers have arrived. It must be closed."""

    @property
    def status_code(self) -> int: ...

    @property
    def headers(self) -> Mapping[str, str]:
        """The names are in lower case."""

    @property
    def at_eof(self) -> bool:
        """Whether the body has ended, and all of it has been read."""

    async def read_chunk(self) -> bytes:
        """All the bytes that have arrived, or none at the end. Raises `GatewayError` if the connection fails."""

    async def close(self) -> None:
        """Returns the connection to the pool, or closes it if the body was not read to its end."""


class Transport(Protocol):
    async def send(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> UpstreamResponse:
        """Returns when the headers have arrived. `timeout` limits this wait, and each later read of the body."""

    async def close(self) -> None: ...


# Gets each transport that a route creates, and returns the one to use in its place.
WrapTransport = Callable[[Profile, Transport], Transport]


async def read_body(response: UpstreamResponse, limit: int = MAX_REPLY) -> bytes:
    """Reads and closes the response. It stops just past `limit`, so the length shows whether the body was too long."""
    body = bytearray()
    try:
        while len(body) <= limit and (chunk := await response.read_chunk()):
            body += chunk
    finally:
        await response.close()
    return bytes(body)
