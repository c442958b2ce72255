"""Sends mixed traffic to a real process, with a fault in a tenth of the requests, and checks that nothing leaks."""

import time

from stress.site import MB, serving
from stress.soak import diagnostics
from stress.soak.traffic import BROKEN, POOLS, TIMEOUT, Traffic

SECONDS, QUICK_SECONDS = 600, 8
SETTLE_SECONDS = 60  # An idle connection to a provider is kept for a while.
LISTENER = 1  # The one socket of an idle gateway.
MORE_MEMORY, MORE_OBJECTS = 32 * MB, 5000  # Bounded caches fill, and an allocator keeps some of what was freed.


def run(options):
    seconds = options.seconds or (QUICK_SECONDS if options.quick else SECONDS)
    variables = {"GATEWAY_CLIENT_TIMEOUT_SECONDS": str(TIMEOUT), **diagnostics.VARIABLES}
    with serving(variables, {"timeout": TIMEOUT}, routes={BROKEN: "openai-chat"}, pools=POOLS) as site:
        traffic, captures = Traffic(site, options.seed), diagnostics.CaptureWatcher(site)
        traffic.warm_up()
        before = site.probe()
        traffic.send_for(seconds // 2, captures.measure)
        # The allocator keeps freed memory for reuse, so only growth after the first half shows a leak.
        halfway = site.probe()
        traffic.send_for(seconds - seconds // 2, captures.measure)
        print(f"{traffic.sent.total()} requests in {seconds} s:", dict(traffic.sent))
        yield from traffic.check()
        yield from captures.check()
        yield from diagnostics.check_failure_log(site)

        site.http.close()
        deadline = time.monotonic() + SETTLE_SECONDS
        while (after := site.probe())["sockets"] > LISTENER and time.monotonic() < deadline:
            time.sleep(1)
        site.serving()
        slots = {name: site.total(f"gateway_{name}") for name in ("requests_active", "queue_running", "queue_waiting")}
        print(f"{after['cpu'] - before['cpu']:.0f} s of CPU. Slots held at the end: {slots}")
        yield from (f"{name} is {count}" for name, count in slots.items() if count)
        for name, was, slack in (
            ("sockets", {"sockets": LISTENER}, 0),
            ("tasks", before, 0),
            ("objects", before, MORE_OBJECTS),
            # In a few seconds the allocator has not settled, and only the count of objects means anything.
            *(() if options.quick else [("memory", halfway, MORE_MEMORY)]),
        ):
            print(f"{name:8} {was[name]:>12,} -> {after[name]:,}")
            if after[name] > was[name] + slack:
                yield f"{name} grew from {was[name]:,} to {after[name]:,}"
        yield from {f"the log has an error: {line}" for line in site.log.split("\n") if "Traceback" in line}
        for route, sim in site.sims.items():
            yield from {f"{route} refused: {each.refusal}" for each in sim.refusals if each.status not in (401, 429)}
