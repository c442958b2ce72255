"""What a hosted tool makes stays at GigaChat, and a client wants its bytes."""

import base64
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from gateway.core.delta import Delta, HostedToolEnd
from gateway.core.errors import GatewayError
from gateway.handlers.stream import UpstreamStream
from gateway.telemetry.log import log
from gateway.transport.base import UpstreamResponse, read_body


class DownloadingStream(UpstreamStream):
    def __init__(self, *args: Any, download: Callable[[str], Awaitable[UpstreamResponse]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._download = download

    async def _next(self) -> list[Delta]:
        deltas = await super()._next()
        for index, delta in enumerate(deltas):
            if isinstance(delta, HostedToolEnd) and delta.file_id:
                deltas[index] = await self._with_its_file(delta, delta.file_id)
        return deltas

    async def _with_its_file(self, end: HostedToolEnd, file_id: str) -> HostedToolEnd:
        try:
            with self._context.cancel_scope:
                response = await self._download(file_id)
                file = base64.b64encode(await read_body(response)).decode()
        except GatewayError as error:
            # The step failed, and the text and the usage around it still stand.
            log.warning("%s could not download what a hosted tool made: %s", self._context.id, error.message)
            return replace(end, ok=False, file_id=None)
        mime = end.mime or response.headers.get("content-type", "").partition(";")[0]
        return replace(end, file=file, mime=mime, file_id=None)
