"""A transport and a fetcher that add what they send and receive to the current request's `Recording`."""

from collections.abc import Mapping

from gateway.core.errors import GatewayError
from gateway.core.profile import Profile, ProviderKind
from gateway.core.recording import Message, RawExchange, Recording, current_recording
from gateway.transport.base import Transport, UpstreamResponse
from gateway.transport.fetch import Fetcher, FetchError


class RecordingTransport:
    def __init__(self, profile: Profile, transport: Transport) -> None:
        self._profile = profile
        self._transport = transport

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, *, timeout: float
    ) -> UpstreamResponse:
        recording = current_recording.get()
        if recording is None or recording.on_complete is None:
            return await self._transport.send(method, url, headers, content, timeout=timeout)
        exchange = RawExchange(self._profile, method, url, Message(headers, [content] if content else []))
        try:
            response = await self._transport.send(method, url, headers, content, timeout=timeout)
        except BaseException as error:
            if isinstance(error, GatewayError):
                exchange.error = error.with_message(error.message)  # The handler may change the original.
            recording.exchanges.append(exchange)
            raise
        if response.status_code == 200 and is_token_url(self._profile, url):
            return response  # Its body is a credential.
        exchange.reply = Message(dict(response.headers), [], response.status_code)
        recording.exchanges.append(exchange)
        return _RecordingResponse(response, exchange)

    async def close(self) -> None:
        await self._transport.close()


class _RecordingResponse:
    def __init__(self, response: UpstreamResponse, exchange: RawExchange) -> None:
        self.status_code = response.status_code
        self.headers = response.headers
        self._response = response
        self._exchange = exchange

    @property
    def at_eof(self) -> bool:
        return self._response.at_eof

    async def read_chunk(self) -> bytes:
        try:
            chunk = await self._response.read_chunk()
        except GatewayError as error:
            self._exchange.error = error.with_message(error.message)
            raise
        if not self._exchange.complete:
            self._exchange.reply.chunks.append(chunk)  # An empty one shows that the end came in a read of its own.
            self._exchange.complete = not chunk or self._response.at_eof
        return chunk

    async def close(self) -> None:
        await self._response.close()


class RecordingFetcher(Fetcher):
    def __init__(self, fetcher: Fetcher, recording: Recording) -> None:
        self._fetcher = fetcher
        self._recording = recording

    async def fetch(self, url: str, limit: int) -> tuple[str, bytes]:
        try:
            download = await self._fetcher.fetch(url, limit)
        except FetchError as error:
            self._recording.downloads.append(str(error))
            raise
        self._recording.downloads.append(download)
        return download


def is_token_url(profile: Profile, url: str) -> bool:
    return profile.kind is ProviderKind.GIGACHAT and url in (profile.gigachat.auth_url, f"{profile.base_url}/token")
