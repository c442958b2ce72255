"""Open files and memory. The defaults suit a script, and not a server that holds many large requests at once."""

import ctypes
import gc
import sys
from contextlib import suppress

_OPEN_FILES = (65536, 10240)  # macOS may refuse more than the second, whatever its hard limit says.
_YOUNG_OBJECTS = 200_000
_FULL_COLLECTION_EVERY = 60  # Seconds.
_TRIM_EVERY = 5
# Only glibc has it.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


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


def collect_garbage(second: int) -> None:
    """Call it once a second. The collector counts objects and not bytes, and a failed request's cycle holds a body."""
    gc.collect(1 if second % _FULL_COLLECTION_EVERY else 2)
    if _trim and second % _TRIM_EVERY == 0:
        # By itself glibc gives back only the top of its heap, so what large bodies freed would stay resident.
        _trim(0)
