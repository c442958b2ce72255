"""Downloads the file that a hosted tool made. GigaChat's reply has only its id, and the client needs its bytes."""

import base64
import time
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from gateway.core.context import RequestContext
from gateway.core.delta import Delta, HostedToolEnd
from gateway.core.errors import GatewayError, protocol_error
from gateway.core.plan import Plan
from gateway.handlers.native_gigachat.files import StoredFile
from gateway.handlers.native_gigachat.uploads import FILENAME_PREFIX
from gateway.handlers.stream import UpstreamStream
from gateway.providers.reader import parse_reply
from gateway.telemetry.log import log
from gateway.transport.base import UpstreamResponse, read_body


class DownloadingStream(UpstreamStream):
    """On v1 the id is read from the model's text, so it may name any file of the account, not only a generated one."""

    def __init__(
        self,
        plan: Plan,
        response: UpstreamResponse,
        context: RequestContext,
        *,
        get_file: Callable[[str], Awaitable[UpstreamResponse]],
        delete_later: Callable[[str], None],
        **kwargs: Any,
    ) -> None:
        super().__init__(plan, response, context, **kwargs)
        self._get_file = get_file  # Takes a path under `/files/`.
        self._delete_later = delete_later
        self._request_body = plan.upstream_request.body

    async def _next(self) -> list[Delta]:
        deltas = await super()._next()
        for index, delta in enumerate(deltas):
            if isinstance(delta, HostedToolEnd) and delta.file_id:
                deltas[index] = await self._with_file(delta, delta.file_id)
        return deltas

    async def _with_file(self, end: HostedToolEnd, file_id: str) -> HostedToolEnd:
        path = quote(file_id, safe="")
        try:
            with self._context.cancel_scope:
                stored = await self._describe(path)
                if stored and stored.filename.startswith(FILENAME_PREFIX):
                    raise protocol_error("the model named an uploaded file as a tool's result")
                response = await self._get_file(f"{path}/content")
                content = base64.b64encode(await read_body(response)).decode()
        except GatewayError as error:
            # Only this step fails. The reply's text and usage are still valid.
            log.warning("%s could not download what a hosted tool made: %s", self._context.id, error.message)
            return replace(end, ok=False, file_id=None)
        # No later turn needs the file, because the client gets only its bytes and never its id.
        if stored and self._was_made_for_this_request(stored):
            self._delete_later(file_id)
        mime = end.mime or response.headers.get("content-type", "").partition(";")[0]
        return replace(end, file=content, mime=mime, file_id=None)

    async def _describe(self, path: str) -> StoredFile | None:
        """None if GigaChat has no record of the file. It has one for every upload."""
        try:
            return parse_reply(await read_body(await self._get_file(path)), StoredFile)
        except GatewayError as error:
            if error.status != 400:
                raise
            return None

    def _was_made_for_this_request(self, file: StoredFile) -> bool:
        started = int(time.time() - self._context.elapsed())
        return file.created_at >= started and file.id.encode() not in msgspec.json.encode(
            self._request_body, enc_hook=repr
        )
