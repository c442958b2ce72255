"""Tests each limit from just under and from far over. A trial runs in a child process with memory and CPU limits."""

import multiprocessing
import os
import resource
import sys

from stress.limits import attachments, diagnostics, memory, replies, requests, timeouts

MEMORY = 2 * 2**30
SECONDS = 120
WALL_SECONDS = 700


def run(options):
    kinds = [requests, attachments, replies, memory, diagnostics, *([] if options.quick else [timeouts])]
    trials = {trial.__name__.replace("_", " "): trial for kind in kinds for trial in kind.TRIALS}
    for name in filter(options.wants, trials):
        child = multiprocessing.get_context("fork").Process(target=_capped, args=(name, trials[name], options.quick))
        child.start()
        child.join(WALL_SECONDS)
        child.kill()
        child.join()
        if child.exitcode:
            yield f"{name}: it failed, or exceeded its memory or time limit"


def _capped(name, trial, quick):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    trial(quick)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{name:24} {sum(os.times()[:2]):5.1f} s {peak:5.0f} MB")
