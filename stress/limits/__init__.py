"""Each limit, tried just under and far over. A trial runs in a child, under a cap on memory and on processor time."""

import multiprocessing
import os
import resource
import sys

from stress.limits import of_replies, of_requests

MEMORY = 2 * 2**30
SECONDS = 120


def run(options):
    trials = {name: trial for module in (of_requests, of_replies) for name, trial in module.TRIALS.items()}
    for name in filter(options.wants, trials):
        child = multiprocessing.get_context("fork").Process(target=_capped, args=(name, trials[name], options.quick))
        child.start()
        child.join(5 * SECONDS)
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
