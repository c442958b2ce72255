"""The signals that the gateway handles. Windows has only the first two."""

import signal
import sys

ALL = {getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)}


def block() -> None:
    """Delay the signals until `unblock`. A signal that arrived before its handler was set would kill the process."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, ALL)


def unblock() -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ALL)
