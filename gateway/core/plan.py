"""`Plan`: everything that admission decided, with no I/O. A handler executes it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

from msgspec import Struct

from gateway.core.delta import Delta
from gateway.core.rules import Rule
from gateway.core.selection import Selection
from gateway.core.turn import Media, Tool, Turn


class Upload:
    """A placeholder for a file id in a request body. The id is known only after the upload."""

    __slots__ = ("data", "mime")

    def __init__(self, mime: str, data: bytes) -> None:
        self.mime = mime
        self.data = data


# Sends a small request to the profile's server, and returns the reply's body. It posts the JSON, or is a GET if none.
Fetch = Callable[[str, dict[str, Any] | None], Awaitable[bytes]]


class UpstreamRequest(Struct, frozen=True):
    """A request to a provider, without its credential."""

    url: str
    body: dict[str, Any]
    headers: Mapping[str, str] = {}
    uploads: tuple[Upload, ...] = ()
    # Calls a server that would drop part of a request silently. It raises, or returns the request to send.
    preflight: Callable[["UpstreamRequest", Fetch], Awaitable["UpstreamRequest"]] | None = None


class ReplyReader(Protocol):
    """Turns the body of one accepted request into deltas. It reports an error as a `Failure`, and does not raise."""

    @property
    def saw_end_marker(self) -> bool:
        """The provider's end marker has arrived, so only the end of the body should follow."""

    def begin(self, content_type: str) -> None: ...

    def feed(self, chunk: bytes) -> list[Delta]: ...

    def end(self, *, abandoned: bool = False) -> list[Delta]:
        """`abandoned` means that reading stopped after the end marker, possibly in the middle of a frame."""

    def continuation(self) -> UpstreamRequest | None:
        """After an `end` that did not finish the reply: the request that continues the reply."""


Postprocessor = Callable[[list[Delta]], list[Delta]]


class Plan(Struct, frozen=True):
    selection: Selection
    upstream_request: UpstreamRequest
    reader: ReplyReader
    postprocessors: tuple[Postprocessor, ...]  # Each changes the deltas of one read, between reader and writer.
    rules: tuple[Rule, ...]
    pending_downloads: tuple[Media, ...]  # Attachments to fetch, look up or convert. The plan is then made again.
    omitted: frozenset[str]  # The public paths of the hosted tools, and of their options, that are not sent.
    reply_rules: list[Rule]  # The reader and the postprocessors append each rule that they apply to the reply.
    turn: Turn  # What the plan was made from.
    tools_by_name: Mapping[str, Tool]  # The client's tools, by their names at the provider.
