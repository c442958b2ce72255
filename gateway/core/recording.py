"""`Recording`: everything that one request sent, received and looked up, while capture is on.

It is found through a context variable, because a transport does not know which request is using it. A replay starts
with a recording that already has `history` and `remembered`, and the code that would look them up takes them from it.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError
from gateway.core.profile import Profile

WEBSOCKET = "WEBSOCKET"  # In place of an HTTP method, for one turn on a WebSocket.


@dataclass(slots=True)
class Message:
    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)  # As they arrived. On a WebSocket, one for each frame.
    status: int | None = None


@dataclass(slots=True)
class RawExchange:
    profile: Profile
    method: str
    url: str
    request: Message
    reply: Message = field(default_factory=Message)
    complete: bool = False  # The reply was read to its end.
    error: GatewayError | None = None  # The connection failed, before or inside the reply.


@dataclass(slots=True)
class RawHistory:
    entries: list[tuple[bytes, bool]]  # Each stored item, and whether the model wrote it.
    resolved_input: list[bytes] | None  # The request's own items, if some were references to stored ones.


@dataclass
class Recording:
    method: str
    path: str
    query: str
    request: Message
    on_complete: Callable[["Recording"], None] | None
    reply: Message = field(default_factory=Message)
    contexts: list[RequestContext] = field(default_factory=list)  # The request's, and its job's or shared call's.
    exchanges: list[RawExchange] = field(default_factory=list)
    downloads: list[tuple[str, bytes] | str] = field(default_factory=list)  # A type and a body, or why it failed.
    history: RawHistory | None = None
    remembered: dict[str, dict[int, Any]] = field(default_factory=dict)  # See `record_or_restore`.
    _asked: defaultdict[str, set[Hashable]] = field(default_factory=lambda: defaultdict(set))

    def record_or_restore(self, kind: str, key: Hashable, value: Any) -> Any:
        """Records what the process remembers from earlier requests. In a replay, returns the value to restore.

        A value is saved under its key's position and not under the key, which redaction would change.
        """
        asked = self._asked[kind]
        if key in asked:
            return None
        asked.add(key)
        if not value:
            return self.remembered.get(kind, {}).get(len(asked) - 1)
        self.remembered.setdefault(kind, {})[len(asked) - 1] = value
        return None

    def finish(self) -> None:
        """The client has its reply. The recording is complete when the request's job, if any, has ended too."""
        if running := next((context for context in self.contexts if context.duration is None), None):
            running.on_end.append(lambda _: self.finish())
        elif on_complete := self.on_complete:
            finished = copy.copy(self)
            # A pooled connection keeps the context variables of the request that opened it, and so this object.
            self.on_complete, self.history, self.request, self.reply = None, None, Message(), Message()
            self.contexts, self.exchanges, self.downloads = [], [], []
            on_complete(finished)


current_recording: ContextVar[Recording | None] = ContextVar("recording", default=None)

# Creates the recording of a request from its method, path, query and headers.
StartRecording = Callable[[str, str, str, Mapping[str, str]], Recording]


@contextmanager
def recording_into(recording: Recording) -> Iterator[None]:
    token = current_recording.set(recording)
    try:
        yield
    finally:
        current_recording.reset(token)
        recording.finish()
