"""Several workers on one listener. Their parent serves nothing: it passes signals on, and replaces the dead."""

import os
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from uvicorn.config import STARTUP_FAILURE

from gateway.core.errors import ConfigError
from gateway.server.process import signals
from gateway.telemetry.log import log
from gateway.telemetry.metrics import metrics

_PAUSE_AFTER_DEATH = 1
_PAUSE_AFTER_FAILED_START = 10


class Workers:
    def __init__(self, count: int, work: Callable[[int], None]) -> None:
        """`work` is given the parent's id, and serves until it is told to stop."""
        self._count = count
        self._work = work
        self._alive: set[int] = set()
        self._stopping = self._interrupted = False

    def run(self) -> None:
        own = {signal.SIGCHLD, signal.SIGALRM}
        signal.signal(signal.SIGCHLD, lambda *_: None)  # Some systems do not queue a signal that nobody handles.
        signal.pthread_sigmask(signal.SIG_BLOCK, signals.ALL | own)
        with tempfile.TemporaryDirectory(prefix="gateway-metrics-") as folder:
            self._fill(Path(folder))
            while self._alive or not self._stopping:
                match signal.sigwait(signals.ALL | own):
                    case signal.SIGCHLD:
                        self._bury()
                    case signal.SIGALRM:
                        self._fill(Path(folder))
                    case number:
                        self._pass_on(number)

    def _fill(self, folder: Path) -> None:
        parent = os.getpid()
        while len(self._alive) < self._count and not self._stopping:
            self._alive.add(os.fork() or self._be_a_worker(parent, folder))

    def _be_a_worker(self, parent: int, folder: Path) -> NoReturn:
        code = STARTUP_FAILURE
        try:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, signals.ALL)
            metrics.share_in(folder)
            self._work(parent)
            code = 0
        except ConfigError as error:
            log.error("A worker cannot start. %s", error)
        except Exception:
            code = 1
            log.exception("A worker failed")
        finally:
            os._exit(code)  # The rest of the stack is the parent's.

    def _bury(self) -> None:
        for worker in list(self._alive):
            ended, status = os.waitpid(worker, os.WNOHANG)
            if not ended:
                continue
            self._alive.remove(worker)
            if self._stopping:
                continue
            code = os.waitstatus_to_exitcode(status)
            if code == STARTUP_FAILURE and not self._alive:
                raise ConfigError("No worker could start. The log says why.")
            log.warning("Worker %d ended with status %d. Another will take its place.", worker, code)
            signal.alarm(_PAUSE_AFTER_FAILED_START if code == STARTUP_FAILURE else _PAUSE_AFTER_DEATH)

    def _pass_on(self, number: int) -> None:
        if number == signal.SIGINT:
            # A terminal sends it to the workers too, and they would take ours for a second one.
            number, self._interrupted = signal.SIGQUIT if self._interrupted else signal.SIGTERM, True
        self._stopping |= number != signal.SIGHUP
        for worker in self._alive:
            os.kill(worker, number)
