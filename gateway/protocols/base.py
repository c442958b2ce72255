"""All that the pipeline and the server know of a protocol."""

from collections.abc import Callable
from typing import Any, Protocol

from gateway.core.delta import Delta
from gateway.core.turn import Turn

Json = dict[str, Any]


class Writer(Protocol):
    """Each method gives the events that follow from it, in the order in which they must be sent."""

    def start(self) -> list[Json]: ...

    def write(self, deltas: list[Delta]) -> list[Json]: ...

    def heartbeat(self) -> list[Json]: ...

    def encode_sse(self, events: list[Json]) -> bytes:
        """The events as server-sent events."""

    def collect(self) -> Json:
        """The plain reply, once the last delta is written."""


class Decoded(Protocol):
    @property
    def turn(self) -> Turn: ...

    @property
    def stream(self) -> bool: ...

    def writer(self, alias: str, omitted: frozenset[str] = frozenset()) -> Writer:
        """`omitted` are the paths that the plan does not send, and that the reply must not echo."""


# From a body, and the names of the fields that the operator has declared ignored.
Decode = Callable[[bytes, frozenset[str]], Decoded]
