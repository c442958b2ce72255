"""Open files and memory. The defaults suit a script, and not a server that holds many large requests at once."""

import gc
import sys
from contextlib import suppress

_OPEN_FILES = (65536, 10240)  # macOS may refuse more than the second, whatever its hard limit says.
_YOUNG_OBJECTS = 20_000


def allow_many_files() -> None:
    """A stream takes two sockets, so the usual soft limit of 1,024 would end at 500 streams."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= limit:
            return
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return


def tune_collector() -> None:
    # What is loaded by now lives for good, so the collector need not look at it again.
    gc.freeze()
    # Run at every 700 new objects, it spent a tenth of our time on requests that were still under way.
    gc.set_threshold(_YOUNG_OBJECTS)
