"""Checks that an input ten times as large costs about ten times as much, and no more."""

import cProfile
import functools
import gc
import time
import tracemalloc
from unittest import mock

from gateway.core.errors import GatewayError
from stress.growth.cases import REPLIES, REQUESTS
from stress.growth.features import FEATURES
from stress.offline import MAIN_ROUTES, OfflineRequest
from stress.translate import in_each_protocol, request_for
from tests.harness.offline import cut
from tests.simulators.wire import fragments

FRAGMENT = 250
READ = 16 * 1024  # A longer frame comes in several reads.
_QUICK_ROUTE = "anthropic"  # For Messages and Gemini. It can give every reply of the cases.

# The allowed cost ratio for an input ten times as large. Quadratic growth would give up to 100.
ALLOWED = {"steps": 13, "memory": 15, "cpu": 25}
# Below these values, a ratio is mostly noise from the allocator and the clock.
_FLOOR = {"steps": 1, "memory": 64 * 1024, "cpu": 0.005}


def check(options):
    sizes, measures = ((0.1, 1), (steps, memory)) if options.quick else ((1, 10), (steps, memory, cpu))
    _caches()
    gc.freeze()  # Otherwise a large job would pay for garbage collection of all that the harness has imported.
    for case in filter(options.wants, (*REQUESTS, *REPLIES, *FEATURES)):
        worst, most = dict.fromkeys(measures, 0), dict.fromkeys(measures, 0)
        for name, small, large in _named_pairs(case, sizes, options.quick):
            for measure in measures:
                ratio, cost = growth(measure, small, large)
                worst[measure], most[measure] = max(worst[measure], ratio), max(most[measure], cost)
                if ratio > ALLOWED[measure.__name__]:
                    yield f"{name}: {measure.__name__} x{ratio:.0f}"
        ratios = "  ".join(f"{measure.__name__} x{worst[measure]:4.1f}" for measure in measures)
        print(
            f"{case:28} {ratios}  {most[memory] / 2**20:6.1f} MB", f"{most[cpu] * 1000:6.0f} ms" if cpu in most else ""
        )


def _named_pairs(case, sizes, quick):
    if case in FEATURES:
        yield case, *map(FEATURES[case], sizes)
        return
    for route in MAIN_ROUTES:
        for protocol, small, large in pairs(case, route, sizes):
            if not quick or protocol in ("responses", "chat") or route.name == _QUICK_ROUTE:
                yield f"{case}, {protocol} on {route.name}", small, large


def pairs(case, route, sizes):
    """The job at both sizes, for each protocol that can express it."""
    small, large = (_jobs(case, route, size) for size in sizes)
    return [(protocol, small[protocol], large[protocol]) for protocol in small]


def growth(measure, small, large):
    small()  # Warm up, so that one-time work such as an import is not measured.
    before, after = measure(small), measure(large)
    return after / max(before, _FLOOR[measure.__name__]), after


def steps(job):
    """The number of function calls. Unlike time, it does not depend on the machine's load."""
    with cProfile.Profile() as profile:
        job()
    return sum(entry.callcount for entry in profile.getstats())


def memory(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def cpu(job):
    def once():
        began = time.process_time()
        job()
        return time.process_time() - began

    return min(once() for _ in range(3))


def _jobs(case, route, size):
    body, reply = REPLIES[case](size) if case in REPLIES else (REQUESTS[case](size), None)
    if reply and not all(step in route.simulator().hosts for step in reply.hosted):
        return {}
    # A simulator splits arguments into pieces of 7 characters, so 5 MB would be 700,000 frames.
    with mock.patch.object(fragments, "__defaults__", (FRAGMENT,)):
        chunks = reply and [chunk for frame in route.frames(reply, body) for chunk in cut(frame, READ)]
    return {
        protocol: functools.partial(
            _job, route, protocol, request_for(protocol, "gw-model", each, stream=True)[1], chunks
        )
        for protocol, each in in_each_protocol(body).items()
    }


def _job(route, protocol, body, chunks):
    _forget_schemas()
    try:
        request = OfflineRequest(route.selection, protocol, body)
    except GatewayError as refusal:
        assert refusal.param == "tools", refusal  # OpenAI takes 128 at most.
        return
    if chunks:
        assert request.answer(chunks).endswith(b"[DONE]\n\n" if protocol == "chat" else b"}\n\n")


def _forget_schemas():
    for cache in _caches():
        cache.cache_clear()


@functools.cache
def _caches():
    """A small schema is cached and a large one is not, which would look like faster than linear growth."""
    kind = type(_caches)
    return [each for each in gc.get_objects() if type(each) is kind and each.cache_info().maxsize == 1024]
