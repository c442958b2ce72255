"""Several workers on one listening socket. The parent only forwards signals and replaces workers that exit."""

import os
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from uvicorn.config import STARTUP_FAILURE

from gateway.core.errors import ConfigError
from gateway.server.process import signals
from gateway.telemetry.log import log
from gateway.telemetry.metrics import metrics

assert sys.platform != "win32"  # Windows cannot fork. This also tells mypy to skip the module there.

_DELAY_AFTER_EXIT = 1
_DELAY_AFTER_FAILED_START = 10


class Workers:
    def __init__(self, count: int, serve: Callable[[int], None]) -> None:
        """`serve` runs in each worker until the worker is stopped. It gets the parent's process id."""
        self._count = count
        self._serve = serve
        self._pids: set[int] = set()
        self._stopping = self._got_sigint = False

    def run(self) -> None:
        parent_signals = {signal.SIGCHLD, signal.SIGALRM}
        signal.signal(signal.SIGCHLD, lambda *_: None)  # Some systems do not queue a signal that has no handler.
        signal.pthread_sigmask(signal.SIG_BLOCK, signals.ALL | parent_signals)
        with tempfile.TemporaryDirectory(prefix="gateway-metrics-") as folder:
            self._start_missing_workers(Path(folder))
            while self._pids or not self._stopping:
                match signal.sigwait(signals.ALL | parent_signals):
                    case signal.SIGCHLD:
                        self._reap_exited_workers()
                    case signal.SIGALRM:
                        self._start_missing_workers(Path(folder))
                    case number:
                        self._forward_signal(number)

    def _start_missing_workers(self, folder: Path) -> None:
        parent_pid = os.getpid()
        while len(self._pids) < self._count and not self._stopping:
            self._pids.add(os.fork() or self._run_worker(parent_pid, folder))

    def _run_worker(self, parent_pid: int, folder: Path) -> NoReturn:
        code = STARTUP_FAILURE
        try:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, signals.ALL)
            metrics.share_through_folder(folder)
            self._serve(parent_pid)
            code = 0
        except ConfigError as error:
            log.error("A worker cannot start. %s", error)
        except Exception:
            code = 1
            log.exception("A worker failed")
        finally:
            os._exit(code)  # A forked child must not return into the parent's code.

    def _reap_exited_workers(self) -> None:
        for pid in list(self._pids):
            exited, status = os.waitpid(pid, os.WNOHANG)
            if not exited:
                continue
            self._pids.remove(pid)
            if self._stopping:
                continue
            code = os.waitstatus_to_exitcode(status)
            if code == STARTUP_FAILURE and not self._pids:
                raise ConfigError("No worker could start. See the log for the reason.")
            log.warning("Worker %d exited with status %d. A new worker will be started.", pid, code)
            signal.alarm(_DELAY_AFTER_FAILED_START if code == STARTUP_FAILURE else _DELAY_AFTER_EXIT)

    def _forward_signal(self, number: int) -> None:
        if number == signal.SIGINT:
            # A terminal sends SIGINT to the workers too, so they would treat a forwarded one as a second Ctrl+C.
            number, self._got_sigint = signal.SIGQUIT if self._got_sigint else signal.SIGTERM, True
        self._stopping |= number != signal.SIGHUP
        for pid in self._pids:
            os.kill(pid, number)
