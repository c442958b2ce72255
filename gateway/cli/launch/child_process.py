"""The `gateway` command, ended when its standard input closes: so it outlives no parent, not even a killed one."""

import os
import signal
import threading

from gateway.cli import main


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    main(prog_name="gateway")
