"""What a hosted tool makes stays at GigaChat, and a client wants its bytes."""

import base64
from collections.abc import Awaitable, Callable
from typing import Any

import httpx
from msgspec.structs import replace

from gateway.core.delta import Delta, StepEnd
from gateway.handlers.exchange import Exchange
from gateway.transport.upstream import read_body


class DownloadingExchange(Exchange):
    def __init__(self, *args: Any, download: Callable[[str], Awaitable[httpx.Response]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._download = download

    async def _next(self) -> list[Delta]:
        deltas = await super()._next()
        for index, delta in enumerate(deltas):
            if isinstance(delta, StepEnd) and delta.file_id:
                with self._context.brake:
                    response = await self._download(delta.file_id)
                    file = base64.b64encode(await read_body(response)).decode()
                mime = delta.mime or response.headers.get("content-type", "").partition(";")[0]
                deltas[index] = replace(delta, file=file, mime=mime, file_id=None)
        return deltas
