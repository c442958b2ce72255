"""Stand-ins for the network that answer from a capture. None of them opens a connection."""

import time
from collections import deque
from collections.abc import Iterable, Mapping

import msgspec

from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import Profile
from gateway.core.recording import current_recording
from gateway.diagnostics.capture.format import Download, Exchange, UpstreamReply
from gateway.transport.fetch import Fetcher, FetchError
from gateway.transport.recording import is_token_url


class RecordedProvider:
    """Gives the recorded replies in their order. The requests are compared afterwards."""

    def __init__(self, exchanges: Iterable[Exchange]) -> None:
        self.unanswered = 0  # Requests that the capture has no reply for.
        self._exchanges = deque(exchanges)

    def answer(self, profile: Profile, method: str, url: str) -> "RecordedResponse":
        if current_recording.get() is None:  # Background work, such as deleting old uploads.
            raise _not_recorded_error()
        expected = self._exchanges[0].request if self._exchanges else None
        if is_token_url(profile, url) and not (expected and expected.url == url):
            token = msgspec.json.encode({"access_token": "replayed-token", "expires_at": time.time() + 3600})
            return RecordedResponse(UpstreamReply(200, chunks=[token.decode()], complete=True))
        if expected is None or expected.method != method:
            self.unanswered += 1
            raise _not_recorded_error()
        reply = self._exchanges.popleft().reply
        if reply.status is None:
            raise reply.error.as_error() if reply.error else _not_recorded_error()
        return RecordedResponse(reply)


class RecordedTransport:
    def __init__(self, provider: RecordedProvider, profile: Profile) -> None:
        self._provider = provider
        self._profile = profile

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> "RecordedResponse":
        return self._provider.answer(self._profile, method, url)

    async def close(self) -> None:
        """It holds no connection."""


class RecordedResponse:
    def __init__(self, reply: UpstreamReply) -> None:
        self.status_code = reply.status or 0
        self.headers = reply.headers
        self._reply = reply
        self._chunks = deque(reply.read_chunks())

    @property
    def at_eof(self) -> bool:
        return self._reply.complete and not self._chunks

    async def read_chunk(self) -> bytes:
        if self._chunks:
            return self._chunks.popleft()
        if self._reply.complete:
            return b""
        raise self._reply.error.as_error() if self._reply.error else _not_recorded_error()

    async def close(self) -> None:
        """It holds no connection."""


class RecordedFetcher(Fetcher):
    def __init__(self, downloads: Iterable[Download]) -> None:
        self._downloads = deque(downloads)

    async def fetch(self, url: str, limit: int) -> tuple[str, bytes]:
        download = self._downloads.popleft() if self._downloads else Download(error="the capture does not have it")
        if download.error:
            raise FetchError(download.error)
        return download.content_type, download.base64


def _not_recorded_error() -> GatewayError:
    return GatewayError(ErrorCode.PROVIDER_FAILURE, "The capture has nothing more from the provider.")
