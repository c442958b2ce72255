"""`CaptureFolder`: writes captures in the background, and deletes the oldest to stay under its size limit."""

import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode
from gateway.core.ids import REQUEST_ID
from gateway.core.recording import Message, Recording
from gateway.core.settings import MEGABYTE
from gateway.core.variables import Var
from gateway.diagnostics.capture.build import build_capture
from gateway.diagnostics.capture.format import encode_capture, write_private_file
from gateway.diagnostics.capture.paths import capture_folder
from gateway.telemetry.log import log, log_unexpected_exception

_MAX_WAITING = 256 * MEGABYTE  # Of recordings that wait in memory for a slow disk.
_RECOUNT_SECONDS = 5.0  # Other workers write to the folder too.


class CaptureFolder:
    def __init__(self, environment: Environment) -> None:
        self.path = capture_folder(environment)
        self._environment = environment
        self._only_failures = Var.GATEWAY_CAPTURE.read(environment) == "failures"
        self._limit = int(Var.GATEWAY_CAPTURE_MAX_MB.read(environment) * MEGABYTE)
        self._writer = ThreadPoolExecutor(1, "capture")
        self._waiting: dict[Future[None], int] = {}
        self._size, self._recount_at = 0, 0.0

    def start_recording(self, method: str, path: str, query: str, headers: Mapping[str, str]) -> Recording:
        return Recording(method, path, query, Message(headers), self._schedule_write_if_wanted)

    def flush(self) -> None:
        """Waits until the captures of all finished requests are written."""
        self._writer.submit(lambda: None).result()

    def _schedule_write_if_wanted(self, recording: Recording) -> None:
        # The body is read only after authentication, so a caller without a key cannot fill the folder.
        if not (recording.contexts and recording.request.chunks):
            return
        errors = {context.error.code for context in recording.contexts if context.error}
        if self._only_failures and errors <= {ErrorCode.CLIENT_DISCONNECTED}:
            return
        self._waiting = {write: size for write, size in self._waiting.items() if not write.done()}
        if sum(self._waiting.values()) > _MAX_WAITING:
            log.warning("%s was not captured, because the disk is too slow.", recording.contexts[0].id)
            return
        sides = [side for each in recording.exchanges for side in (each.request, each.reply)]
        size = sum(len(chunk) for side in (recording.request, recording.reply, *sides) for chunk in side.chunks)
        self._waiting[self._writer.submit(self._write_capture_file, recording)] = size

    def _write_capture_file(self, recording: Recording) -> None:
        context = recording.contexts[0]
        try:
            content = encode_capture(build_capture(recording, self._environment))
            if len(content) > self._limit:
                log.warning(
                    "%s was not captured, because it is larger than GATEWAY_CAPTURE_MAX_MB. Raise that limit.",
                    context.id,
                )
                return
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self._delete_oldest_to_fit(len(content))
            write_private_file(self.path / f"{context.client_id}.json", content)
        except OSError as error:
            log.warning("%s was not captured in %s: %s.", context.id, self.path, error.strerror)
        except Exception as fault:
            log_unexpected_exception(context, fault)

    def _delete_oldest_to_fit(self, needed: int) -> None:
        if self._size + needed > self._limit or time.monotonic() > self._recount_at:
            files = self._list_capture_files()
            self._size, self._recount_at = sum(size for _, size, _ in files), time.monotonic() + _RECOUNT_SECONDS
            # A tenth of the folder is freed, so that the next files need no recount.
            target = 0.9 * self._limit if self._size + needed > self._limit else self._limit
            while files and self._size + needed > target:
                _, size, path = files.pop()
                path.unlink(missing_ok=True)
                self._size -= size
        self._size += needed

    def _list_capture_files(self) -> list[tuple[int, int, Path]]:
        """Newest first. A file with another name is the user's, and is never deleted."""
        files = []
        for path in self.path.glob("req_*.json"):
            if REQUEST_ID.fullmatch(path.stem):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    files.append((status.st_mtime_ns, status.st_size, path))
        return sorted(files, reverse=True)
