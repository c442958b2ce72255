"""Downloads the file that a hosted tool made. GigaChat's reply has only its id, and the client needs its bytes."""

import base64
import time
from collections.abc import Awaitable, Callable
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from gateway.core.context import OPERATOR, RequestContext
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

    async def _read_next_deltas(self) -> list[Delta]:
        deltas = await super()._read_next_deltas()
        for index, delta in enumerate(deltas):
            if isinstance(delta, HostedToolEnd) and delta.file_id:
                deltas[index] = await self._attach_downloaded_file(delta, delta.file_id)
        return deltas

    async def _attach_downloaded_file(self, end: HostedToolEnd, file_id: str) -> HostedToolEnd:
        path = quote(file_id, safe="")
        try:
            with self._context.cancel_scope:
                stored, is_new = await self._fetch_file_record_and_is_new(path)
                # A file with no prefix is the operator's, unless the tool has just made it.
                may_read = is_new or self._context.owner == OPERATOR
                if stored and (stored.filename.startswith(FILENAME_PREFIX) or not may_read):
                    raise protocol_error("the model named an uploaded file as a tool's result")
                response = await self._get_file(f"{path}/content")
                content = base64.b64encode(await read_body(response)).decode()
        except GatewayError as error:
            # Only this step fails. The reply's text and usage are still valid.
            log.warning("%s could not download what a hosted tool made: %s", self._context.id, error.message)
            return replace(end, ok=False, file_id=None)
        # No later turn needs the file, because the client gets only its bytes and never its id.
        if is_new:
            self._delete_later(file_id)
        mime = end.mime or response.headers.get("content-type", "").partition(";")[0]
        return replace(end, file=content, mime=mime, file_id=None)

    async def _fetch_file_record_and_is_new(self, path: str) -> tuple[StoredFile | None, bool]:
        """The file's record, and whether it was made during this request. GigaChat has a record for every upload."""
        try:
            response = await self._get_file(path)
            file = parse_reply(await read_body(response), StoredFile)
        except GatewayError as error:
            if error.status != 400:
                raise
            return None, False
        # `created_at` is by GigaChat's clock, which may differ from ours. Both of its times are rounded down.
        date = parsedate_tz(response.headers.get("date", ""))
        started = (mktime_tz(date) if date else time.time()) - self._context.elapsed() - 1
        is_in_request = file.id.encode() in msgspec.json.encode(self._request_body, enc_hook=repr)
        return file, file.created_at >= started and not is_in_request
