"""The gateway process that `launch` starts.

It reads its settings as one line of JSON from standard input, and writes its port to standard output. It stops when
standard input closes, so it also stops if its parent is killed.
"""

import json
import os
import signal
import sys
import threading

from gateway.cli.commands.serve import run_server
from gateway.config.env_file import build_environment
from gateway.core.errors import ConfigError


def _stop_when_stdin_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _report_port(port: int) -> None:
    print(port, flush=True)
    os.dup2(2, 1)  # The parent reads no more, so later output goes to the log.


if __name__ == "__main__":
    os.environ.update(json.loads(sys.stdin.readline()))
    threading.Thread(target=_stop_when_stdin_closes, daemon=True).start()
    try:
        # The parent has checked `.env` and passed its values. This process must not read the file itself.
        run_server(lambda: build_environment(os.environ, {}), _report_port)
    except ConfigError as error:
        sys.exit(str(error))
