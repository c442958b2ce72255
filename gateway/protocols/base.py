"""`InboundProtocol`: an API that clients speak, as the server and the pipeline see it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from gateway.core.delta import Delta
from gateway.core.errors import GatewayError
from gateway.core.profile import ApiMode
from gateway.core.selection import Selection
from gateway.core.turn import Turn

IMAGE_NOTE = "[The model generated an image, which this API cannot return. Use /responses to receive it.]"

Json = dict[str, Any]


class OrderError(Exception):
    """A writer emitted an event out of order. This is always a gateway bug, whatever the provider sent."""


def next_state(table: dict[str, dict[str, str]], state: str, event: str) -> str:
    """`table` lists, for each state of a stream, the events that may happen in it and the state that each leads to."""
    try:
        return table[state][event]
    except KeyError:
        raise OrderError(f"{event} in the state {state}") from None


class Writer(Protocol):
    """Turns deltas into the protocol's events. Each method returns its events in the order in which to send them."""

    def start(self) -> list[Json]: ...

    def write(self, deltas: list[Delta]) -> list[Json]: ...

    def heartbeat(self) -> list[Json]: ...

    def encode_sse(self, events: list[Json]) -> bytes: ...

    def collect(self) -> Json | list[Json]:
        """The body of a non-streaming reply. Call it after the last delta is written."""


class Decoded(Protocol):
    """A valid request of some protocol."""

    @property
    def turn(self) -> Turn: ...

    @property
    def stream(self) -> bool: ...

    def writer(self, alias: str, omitted: frozenset[str] = frozenset()) -> Writer:
        """`omitted` has the paths of what the plan does not send. The reply must not echo those."""


class InboundRequest(Struct, frozen=True):
    body: bytes
    params: Mapping[str, str]  # From the path.
    headers: Mapping[str, str]
    ignored_fields: frozenset[str]  # The operator's GATEWAY_IGNORED_FIELDS.
    query: bytes = b""  # It may hold a key, so it must not be logged.


Decode = Callable[[InboundRequest], Decoded]


class TokenCounting(Struct, frozen=True, kw_only=True):
    """A protocol's endpoint that counts input tokens. It answers 404 if the route cannot count them."""

    path: str
    decode: Callable[[InboundRequest], Turn]
    encode: Callable[[int], Json]


class ModelListing(Struct, frozen=True, kw_only=True):
    """A protocol's own format for `GET /models` and `GET /models/{alias}`. All protocols share these two paths."""

    is_requested: Callable[[str, Mapping[bytes, bytes], bytes], bool]  # Takes the prefix, the headers and the query.
    encode_list: Callable[[Sequence[Selection], Mapping[str, str]], Json]  # Takes the query's parameters too.
    encode_model: Callable[[Selection], Json]


class InboundProtocol(Struct, frozen=True, kw_only=True):
    scope: str  # Its name in `keys create --endpoint`.
    endpoints: Mapping[str, Decode]  # The path patterns that generate a reply on POST, without a prefix.
    prefixes: Mapping[str, ApiMode | None]  # What may come before a path, and the GigaChat API that each selects.
    credentials: Callable[[Mapping[bytes, bytes], bytes], Sequence[bytes]]  # Finds keys in the headers and the query.
    encode_error: Callable[[GatewayError], tuple[int, Json]]  # Returns the HTTP status and the body.
    error_headers: Callable[[GatewayError], dict[str, str]] = GatewayError.headers
    token_counting: TokenCounting | None = None
    model_listing: ModelListing | None = None
