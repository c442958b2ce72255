"""The `gateway` command with a probe: on SIGUSR1 it writes its resource usage to `probe.json`."""

import asyncio
import gc
import json
import signal
import time
from pathlib import Path

import psutil

from gateway.cli import main
from gateway.transport import pool

TICK = 0.005


class Probe:
    def __init__(self):
        self._ticked = None
        self._stall = 0.0

    def report(self):
        if self._ticked is None:
            self._tick()
        gc.collect()
        process = psutil.Process()
        held = {
            "tasks": len(asyncio.all_tasks()),
            "objects": len(gc.get_objects()),
            "sockets": len(process.net_connections("tcp")),
            "memory": process.memory_info().rss,
            "cpu": time.process_time(),
            "stall": self._stall,
        }
        Path("probe.new").write_text(json.dumps(held))
        Path("probe.new").rename("probe.json")
        self._ticked, self._stall = time.thread_time(), 0.0

    def _tick(self):
        """Track the longest time that the event loop was blocked. It is CPU time, so other programs add nothing."""
        now = time.thread_time()
        self._stall, self._ticked = max(self._stall, now - (self._ticked or now)), now
        asyncio.get_running_loop().call_later(TICK, self._tick)


if __name__ == "__main__":
    pool.IDLE_SECONDS = 10  # The soak waits until idle connections close, to tell them from leaked ones.
    probe = Probe()
    signal.signal(signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(probe.report))
    main()
