"""A real `gateway serve` with a key, in front of every simulator. Each route's alias is its name."""

import json
import signal
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.harness.gateway import eventually
from tests.harness.process import Process
from tests.harness.sites import ROUTES, Lab

MB = 2**20
SMALL_BODY = b'{"model":"gemini","input":"Hi","store":false}'


class Site(Process):
    def __init__(self, folder, variables, sims):
        super().__init__(folder, variables, "--port", "0", program=("-m", "stress.probed"))
        self.sims, self.data = sims, folder / "data"
        self._report = folder / "probe.json"

    def probe(self):
        self._report.unlink(missing_ok=True)
        self.child.send_signal(signal.SIGUSR1)
        eventually(self._report.exists, 60)
        return json.loads(self._report.read_text())

    def head(self, path, length, *headers, prefix="/v1"):
        lines = [f"POST {prefix}{path} HTTP/1.1", "host: localhost", f"authorization: Bearer {self.key}", *headers]
        return "\r\n".join([*lines, f"content-length: {length}", "", ""]).encode()

    def failures(self):
        """The time and the record of each request in the failure log, by its id."""
        with closing(sqlite3.connect(self.data / "gateway.sqlite3", timeout=30)) as database:
            return {id: (at, body) for id, at, body in database.execute("SELECT id, at, body FROM failures")}

    def forget_traffic(self):
        for sim in self.sims.values():
            sim.requests.clear()
            sim.traffic.clear()


@contextmanager
def serving(variables=None, profile=None, *, routes=None, pools=(), **simulator):
    """`routes` gives more aliases, each with the name of its kind of route."""
    kinds = {route: route for route in ROUTES} | (routes or {})
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        started = {alias: lab.profile(kind, alias=alias, profile=profile, **simulator) for alias, kind in kinds.items()}
        own = {"GATEWAY_API_KEY": "the-key-of-the-stress-site", "GATEWAY_USAGE_LOG": "true", **(variables or {})}
        variables = lab.variables(*(keys for _, keys in started.values()), pools=list(pools)) | own
        with Site(Path(folder), variables, {route: sim for route, (sim, _) in started.items()}) as site:
            yield site.serving()
