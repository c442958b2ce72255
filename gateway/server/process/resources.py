"""The open file limit and the garbage collector. Their defaults do not suit a server with many concurrent requests."""

import gc
import sys
from contextlib import suppress

_OPEN_FILE_LIMITS = (65536, 10240)  # macOS may refuse more than 10,240, even if its hard limit is higher.
_GC_THRESHOLD = 200_000


def raise_open_file_limit() -> None:
    """A stream uses two sockets, so the usual soft limit of 1,024 would allow only about 500 streams."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILE_LIMITS:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= limit:
            return
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return


def configure_gc() -> None:
    # The objects loaded so far live until the process exits, so the collector does not need to scan them.
    gc.freeze()
    # At the default of 700, the collector spent a tenth of the CPU time scanning requests that were still running.
    gc.set_threshold(_GC_THRESHOLD)
