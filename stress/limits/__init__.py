"""Each limit, tried just under and far over. A trial runs in a child, under a cap on memory and on processor time."""

import multiprocessing
import os
import resource
import sys

from stress.limits import of_files, of_memory, of_replies, of_requests, of_time

MEMORY = 2 * 2**30
SECONDS = 120
WALL_SECONDS = 700


def run(options):
    kinds = [of_requests, of_files, of_replies, of_memory, *([] if options.quick else [of_time])]
    trials = {trial.__name__.replace("_", " "): trial for kind in kinds for trial in kind.TRIALS}
    for name in filter(options.wants, trials):
        child = multiprocessing.get_context("fork").Process(target=_capped, args=(name, trials[name], options.quick))
        child.start()
        child.join(WALL_SECONDS)
        child.kill()
        child.join()
        if child.exitcode:
            yield f"{name}: it failed, or passed a cap"


def _capped(name, trial, quick):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    trial(quick)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{name:24} {sum(os.times()[:2]):5.1f} s {peak:5.0f} MB")
