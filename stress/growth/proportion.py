"""Ten times the job may cost ten times as much, and no more."""

import cProfile
import functools
import gc
import json
import time
import tracemalloc
from unittest import mock

from gateway.core.errors import GatewayError
from stress.growth.cases import REPLIES, REQUESTS, as_chat
from stress.passage import MAIN_WAYS, Passage
from tests.harness.offline import cut
from tests.simulators.wire import fragments

FRAGMENT = 250
READ = 16 * 1024  # A longer frame comes in several reads.

# How much more the tenfold job may take. Quadratic growth would give up to 100.
ALLOWED = {"steps": 13, "memory": 15, "cpu": 25}
# Below these a ratio says more about allocators and clocks than about us.
_FLOOR = {"steps": 1, "memory": 64 * 1024, "cpu": 0.005}


def check(options):
    sizes, gauges = ((0.1, 1), (steps, memory)) if options.quick else ((1, 10), (steps, memory, cpu))
    _caches()
    gc.freeze()  # Or a large job would pay for a sweep of all that the harness has imported.
    for case in filter(options.wants, (*REQUESTS, *REPLIES)):
        worst, most = dict.fromkeys(gauges, 0), dict.fromkeys(gauges, 0)
        for way in MAIN_WAYS:
            for protocol, small, large in pairs(case, way, sizes):
                for gauge in gauges:
                    ratio, cost = growth(gauge, small, large)
                    worst[gauge], most[gauge] = max(worst[gauge], ratio), max(most[gauge], cost)
                    if ratio > ALLOWED[gauge.__name__]:
                        yield f"{case}, {protocol} on {way.name}: {gauge.__name__} x{ratio:.0f}"
        ratios = "  ".join(f"{gauge.__name__} x{worst[gauge]:4.1f}" for gauge in gauges)
        print(
            f"{case:26} {ratios}  {most[memory] / 2**20:6.1f} MB", f"{most[cpu] * 1000:6.0f} ms" if cpu in most else ""
        )


def pairs(case, way, sizes):
    """For each protocol that can say it: the job at both sizes."""
    small, large = (_jobs(case, way, size) for size in sizes)
    return [(protocol, small[protocol], large[protocol]) for protocol in small]


def growth(gauge, small, large):
    small()  # What is done once, such as an import, is no part of the job.
    before, after = gauge(small), gauge(large)
    return after / max(before, _FLOOR[gauge.__name__]), after


def steps(job):
    """Calls of functions: a measure of work that a busy machine does not change."""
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


def _jobs(case, way, size):
    body, reply = REPLIES[case](size) if case in REPLIES else (REQUESTS[case](size), None)
    if reply and not all(step in way.simulator().hosts for step in reply.hosted):
        return {}
    # A simulator cuts arguments into sevens, which would make a 5 MB one a test of 700,000 frames.
    with mock.patch.object(fragments, "__defaults__", (FRAGMENT,)):
        chunks = reply and [chunk for frame in way.frames(reply, body) for chunk in cut(frame, READ)]
    bodies = {"responses": body, "chat": as_chat(body)}
    return {
        protocol: functools.partial(_job, way, protocol, json.dumps(body | {"stream": True}).encode(), chunks)
        for protocol, body in bodies.items()
        if body
    }


def _job(way, protocol, body, chunks):
    _forget_schemas()
    try:
        passage = Passage(way.selection, protocol, body)
    except GatewayError as refusal:
        assert refusal.param == "tools", refusal  # OpenAI takes 128 at most.
        return
    if chunks:
        assert passage.answer(chunks).endswith(b"[DONE]\n\n" if protocol == "chat" else b"}\n\n")


def _forget_schemas():
    for cache in _caches():
        cache.cache_clear()


@functools.cache
def _caches():
    """A small schema is cached and a large one is not, which would pass for growth."""
    kind = type(_caches)
    return [each for each in gc.get_objects() if type(each) is kind and each.cache_info().maxsize == 1024]
