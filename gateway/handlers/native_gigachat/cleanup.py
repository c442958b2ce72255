"""Deletes the gateway's own uploads from GigaChat, in the background. Users' files are never deleted here."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial
from urllib.parse import quote

from gateway.core.attempts import Attempts
from gateway.core.errors import GatewayError
from gateway.core.profile import Retries
from gateway.handlers.base import Handler
from gateway.handlers.native_gigachat.files import FileList
from gateway.handlers.native_gigachat.uploads import MAX_IDLE, MAX_REUSE_AGE, UPLOAD_NAME, UploadCache
from gateway.providers.reader import parse_reply
from gateway.telemetry.log import log
from gateway.transport.base import read_body
from gateway.transport.retry import with_retries

# An upload of this age was left by a process that was killed. The margin covers long requests and wrong clocks.
ABANDONED_AGE = 3 * MAX_REUSE_AGE
_CHECK_INTERVAL = 30
_LIST_INTERVAL = 3600
_TIMEOUT = 5  # The longest that one call holds a concurrency slot, and that the deletions delay a shutdown.
_MAX_PENDING = 100_000
_ONLY_NEW_TOKEN = Retries(times=0)  # Waiting for a retry would hold the slot. The next check tries again.


class OwnUploadsCleaner:
    def __init__(self, handler: Handler, uploads: UploadCache) -> None:
        self._handler = handler
        self._uploads = uploads
        self._url = f"{handler.profile.base_url}/files"
        self._pending: deque[str] = deque(maxlen=_MAX_PENDING)
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        if self._task is None and not self._handler.auth.missing_credential_message():
            self._task = asyncio.create_task(self._run_cleanup_loop())

    def delete_later(self, file_id: str) -> None:
        self._pending.append(file_id)

    async def delete_unused(self, idle_seconds: float = MAX_IDLE) -> None:
        self._pending += self._uploads.pop_unused_file_ids(idle_seconds)
        while self._pending:
            file_id = self._pending[0]
            try:
                await self._send_in_slot_and_read_body("POST", f"{self._url}/{quote(file_id, safe='')}/delete")
            except (GatewayError, TimeoutError) as error:
                # Status 400 means that GigaChat no longer has the file.
                if not (isinstance(error, GatewayError) and error.status == 400):
                    self._pending.rotate(-1)  # So that one file cannot block the others.
                    self._log_failure("delete an unused file", error)
                    return
            self._pending.popleft()

    async def queue_abandoned_for_deletion(self) -> None:
        """Adds the old uploads of other processes to the files that will be deleted."""
        try:
            files = parse_reply(await self._send_in_slot_and_read_body("GET", self._url), FileList).data or []
        except (GatewayError, TimeoutError) as error:
            # An account whose tariff has no files has nothing to delete.
            if not (isinstance(error, GatewayError) and error.status in (400, 402)):
                self._log_failure("list the files", error)
            return
        skipped, newest = self._uploads.ids_in_use().union(self._pending), self._uploads.clock() - ABANDONED_AGE
        self._pending += [
            file.id
            for file in files
            if UPLOAD_NAME.fullmatch(file.filename) and 0 < file.created_at < newest and file.id not in skipped
        ]

    async def stop_and_delete_uploads(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT):
                await self.delete_unused(idle_seconds=float("-inf"))

    async def _run_cleanup_loop(self) -> None:
        next_list = 0.0
        while True:
            # Also before the first check, so that the first requests after a start have the account to themselves.
            await asyncio.sleep(_CHECK_INTERVAL)
            if self._uploads.clock() >= next_list:
                next_list = self._uploads.clock() + _LIST_INTERVAL
                await self.queue_abandoned_for_deletion()
            await self.delete_unused()

    async def _send_in_slot_and_read_body(self, method: str, url: str) -> bytes:
        """Each call joins the end of the account's queue, so a request waits for at most one of them."""
        send, queue = partial(self._handler.request, method, url, {}, None), self._handler.queue
        if queue:
            await queue.acquire()
        try:
            async with asyncio.timeout(_TIMEOUT):
                return await read_body(await with_retries(send, _ONLY_NEW_TOKEN, Attempts()))
        finally:
            if queue:
                queue.release()

    def _log_failure(self, action: str, error: GatewayError | TimeoutError) -> None:
        cause = error.message if isinstance(error, GatewayError) else f"GigaChat did not answer in {_TIMEOUT} s."
        log.warning("Profile %s could not %s at GigaChat: %s", self._handler.profile.id, action, cause)
