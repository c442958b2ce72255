"""Checks that the capture folder and the failure log stay inside their bounds, and hold nothing that they must not."""

import stat
import time
from contextlib import suppress

from gateway.diagnostics.capture.format import read_capture
from gateway.diagnostics.failure_log import MAX_PER_MINUTE, MAX_WAITING
from stress.site import MB
from tests.harness.gateway import eventually

CAPTURE_BYTES = 2 * MB  # The warm-up alone writes more.
RETENTION_SECONDS = 10
VARIABLES = {
    "GATEWAY_CAPTURE": "all",
    "GATEWAY_CAPTURE_MAX_MB": str(CAPTURE_BYTES // MB),
    "GATEWAY_FAILURE_RETENTION_DAYS": f"{RETENTION_SECONDS / 86400:.9f}",
}


class CaptureWatcher:
    def __init__(self, site):
        self._site, self._folder = site, site.data / "captures"
        self._largest, self._seen = 0, set()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._own_file = self._folder / "req_notes.json"
        self._own_file.touch()

    def measure(self):
        size = 0
        for path in list(self._folder.iterdir()):
            with suppress(FileNotFoundError):
                size += path.stat().st_size
                self._seen.add(path.name)
        self._largest = max(self._largest, size)

    def check(self):
        # Captures are written in order, so after this one the folder no longer changes.
        last = self._folder / f"{_send_refused_request(self._site)}.json"
        eventually(last.exists, 60)
        self.measure()
        files = [path for path in self._folder.iterdir() if path != self._own_file]
        print(f"{len(self._seen)} captures seen, {len(files)} kept. The folder had at most {self._largest:,} bytes")
        if not CAPTURE_BYTES / 2 < self._largest <= CAPTURE_BYTES:
            yield f"the capture folder reached {self._largest:,} bytes, and its limit is {CAPTURE_BYTES:,}"
        if not self._own_file.exists():
            yield "a file that is not a capture was deleted"
        secrets = {self._site.key, *(sim.key for sim in self._site.sims.values())}
        for path in files:
            if read_capture(path).id != path.stem or stat.S_IMODE(path.stat().st_mode) != 0o600:
                yield f"{path.name} has another id, or others can read it"
            if any(secret.encode() in path.read_bytes() for secret in secrets):
                yield f"{path.name} has a credential"


def check_failure_log(site):
    """First the soak's own failures, and then a client that fails in a loop."""
    rows = site.failures()
    if not rows or any("play:" in body for _, body in rows.values()):
        yield "the failure log is empty, or has a prompt"
    # Each write deletes what has expired.
    times = [at for at, _ in rows.values()]
    if rows and max(times) - min(times) > RETENTION_SECONDS + 0.01:
        yield f"the failure log kept a record for {max(times) - min(times):.0f} s, instead of {RETENTION_SECONDS} s"

    first_minute, sent, kept = time.monotonic() // 60, set(), set()
    while len(sent) < 1.5 * MAX_PER_MINUTE:
        # Each batch gets time to be written. Otherwise the limit on waiting records would hide the limit on the rate.
        batch = {_send_refused_request(site) for _ in range(MAX_WAITING)}
        deadline = time.monotonic() + 0.3
        while (written := batch & site.failures().keys()) != batch and time.monotonic() < deadline:
            time.sleep(0.02)
        sent, kept = sent | batch, kept | written
    minutes = time.monotonic() // 60 - first_minute + 1
    print(f"Of {len(sent)} failures in a row, {len(kept)} were kept")
    if not 0 < len(kept) <= minutes * MAX_PER_MINUTE:
        yield f"the failure log kept {len(kept)} failures in {minutes:.0f} minutes"


def _send_refused_request(site):
    reply = site.http.post("/responses", json={"model": "unknown", "input": "Hi"})
    assert reply.status_code == 400, reply.text
    return reply.headers["x-request-id"]
